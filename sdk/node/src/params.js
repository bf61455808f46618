import { Code, Refusal } from './errors.js';
import { Float, isObject } from './json.js';

/** @type {Record<string, (value: any) => boolean>} */
const types = {
  any: () => true,
  string: (value) => typeof value === 'string',
  boolean: (value) => typeof value === 'boolean',
  number: (value) => typeof value === 'number' || value instanceof Float,
  integer: Number.isSafeInteger,
  bigint: (value) => typeof value === 'bigint',
  object: isObject,
  array: Array.isArray,
  blob: Buffer.isBuffer,
};

/** @typedef {{name: string, type: string, required: boolean}} Param */

/** @param {Record<string, string>} declared @returns {Param[]} */
export function declare(declared) {
  return Object.entries(declared).map(([name, text]) => {
    const type = text.replace(/\?$/, '');
    if (!Object.hasOwn(types, type.replace(/\[]$/, ''))) {
      throw new TypeError(`parameter ${name} has the unknown type ${text}: use one of ${Object.keys(types).join(', ')}`);
    }
    return { name, type, required: type === text };
  });
}

/** @param {string} param @param {string} fault */
const invalid = (param, fault) => new Refusal(Code.params, `invalid params: ${param} ${fault}`, { param });

/** Returns the params by name, or throws a Refusal. @param {Param[]} declared @param {any} params */
export function bind(declared, params) {
  const positional = Array.isArray(params);
  if (positional && params.length > declared.length) {
    throw new Refusal(Code.params, `invalid params: got ${params.length}, and the method takes ${declared.length}`);
  }
  /** @type {Record<string, unknown>} */
  const bound = {};
  for (const [i, { name, type, required }] of declared.entries()) {
    const value = positional ? params[i] : Object.hasOwn(params, name) ? params[name] : undefined;
    if (value === undefined && required) throw invalid(name, 'is required');
    if (value !== undefined && (value !== null || required || type === 'any')) bound[name] = convert(value, type, name);
  }
  const unknown = positional ? undefined : Object.keys(params).find((key) => !declared.some(({ name }) => name === key));
  if (unknown !== undefined) throw invalid(unknown, 'is not a parameter');
  return bound;
}

/** @param {any} value @param {string} type @param {string} name @returns {unknown} */
function convert(value, type, name) {
  if (type.endsWith('[]') && Array.isArray(value)) return value.map((element) => convert(element, type.slice(0, -2), name));
  if (type === 'bigint' && Number.isSafeInteger(value)) return BigInt(value);
  if (type === 'blob' && typeof value === 'string') {
    const bytes = Buffer.from(value, 'base64');
    if (bytes.toString('base64') === value) return bytes;
  }
  if (!types[type]?.(value)) throw invalid(name, `must be of type ${type}`);
  return value;
}
