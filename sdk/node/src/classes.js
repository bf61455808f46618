// Which objects JSON can show.
import { isError } from './errors.js';

/** Asks V8's inspector, since nothing else sees private fields. Says no where that is forbidden. @param {object} value */
function hasPrivateFields(value) {
  let found = false;
  const name = 'wproto instance';
  try {
    const session = new (process.getBuiltinModule('node:inspector').Session)();
    session.connect();
    Reflect.set(globalThis, name, value);
    // Within one thread, the inspector answers before post returns.
    session.post('Runtime.evaluate', { expression: `this['${name}']` }, (_, reply) => {
      session.post('Runtime.getProperties', { objectId: reply?.result.objectId, ownProperties: true }, (_, /** @type {any} */ all) => {
        found = all?.privateProperties?.some((/** @type {object} */ member) => 'value' in member) ?? false;
      });
    });
    session.disconnect();
  } catch {
    return false;
  }
  Reflect.deleteProperty(globalThis, name);
  return found;
}

/** Whether each class, with its parents, has private fields; getters. @type {WeakMap<object, {hidden: boolean, getters: boolean}>} */
const known = new WeakMap();

/** @param {object} value */
function traitsOf(value) {
  let mentioned = false, getters = false;
  // The last prototype is the Object of some vm context.
  for (let at = Object.getPrototypeOf(value); at && Object.getPrototypeOf(at); at = Object.getPrototypeOf(at)) {
    mentioned ||= typeof at.constructor === 'function' && Function.prototype.toString.call(at.constructor).includes('#');
    getters ||= Object.values(Object.getOwnPropertyDescriptors(at)).some(({ get }) => get);
  }
  return { hidden: mentioned && hasPrivateFields(value), getters };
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
  const { hidden, getters } = known.getOrInsertComputed(Object.getPrototypeOf(value) ?? Object.prototype, () => traitsOf(value));
  if (hidden) return `${classOf(value)} with private fields and no toJSON method`;
  if (!getters) return undefined;
  for (const key in value) if (Object.prototype.hasOwnProperty.call(value, key)) return undefined;
  return `${classOf(value)} with no enumerable property, only getters, and no toJSON method`;
}
