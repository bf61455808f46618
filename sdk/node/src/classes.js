// Which objects JSON can show.
import { isError } from './errors.js';

/** The use of a private field, as opposed to the call of a private method. */
const privateField = /this\.#[\w$]+(?![\w$(])/;

/** @typedef {{hidden: boolean, members: boolean}} Traits whether a class or its parents have private fields; methods or accessors */
/** @type {WeakMap<object, Traits>} */
const known = new WeakMap();

/** @param {any} prototype @returns {Traits} */
function traitsOf(prototype) {
  if (prototype === null) return { hidden: false, members: false };
  let traits = known.get(prototype);
  if (traits) return traits;
  traits = traitsOf(Object.getPrototypeOf(prototype));
  const maker = Object.hasOwn(prototype, 'constructor') && prototype.constructor;
  // By name, since each vm context has an Object of its own.
  if (typeof maker === 'function' && maker.name !== 'Object') {
    traits = {
      hidden: traits.hidden || privateField.test(Function.prototype.toString.call(maker)),
      members: traits.members || Reflect.ownKeys(prototype).length > 1,
    };
  }
  known.set(prototype, traits);
  return traits;
}

/** @param {string} name */
function withArticle(name) {
  return `${/^[AEIO]/i.test(name) ? 'an' : 'a'} ${name}`;
}

/** @param {object} value */
const classOf = (value) => withArticle(value.constructor.name || 'object');

/**
 * Says what an instance of a class is, if its enumerable properties are not all that it holds.
 * @param {any} value @returns {string | undefined}
 */
export function opaque(value) {
  const tag = value[Symbol.toStringTag];
  if (tag) return withArticle(String(tag));
  if (isError(value)) return `${classOf(value)} (${value.message})`;
  const { hidden, members } = traitsOf(Object.getPrototypeOf(value));
  if (hidden) return `${classOf(value)} with private fields and no toJSON method`;
  if (!members) return undefined;
  for (const key in value) if (Object.prototype.hasOwnProperty.call(value, key)) return undefined;
  return `${classOf(value)} with no enumerable property and no toJSON method`;
}
