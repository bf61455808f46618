// Parsing that keeps what JSON.parse loses: 64-bit integers and 1.0.

import { Code, Refusal } from './errors.js';

// Taken now, since a handler can replace them.
export const { isRawJSON, parse } = /** @type {JSON & {isRawJSON(value: unknown): boolean}} */ (JSON);
const nativeStringify = JSON.stringify;

/** @this {any} @param {string} key */
function unconverted(key) { return this[key]; }

/** Encodes plain data, whatever toJSON has been put on the prototype of all arrays or objects. @param {unknown} data */
export const stringify = (data) => /** @type {any} */ ([]).toJSON ? nativeStringify(data, unconverted) : nativeStringify(data);

/** Spells a place in a value, as in result.rows[2].price. @param {string} name @param {(string | number)[]} keys */
export function pathOf(name, keys) {
  return name + keys.map((key) => typeof key === 'string' && /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${stringify(key)}]`).join('');
}

/** A number that is sent with a fraction even when it is whole, as in 1.0. */
export class Float extends Number {}

/** @param {unknown} value @returns {value is Record<string, any>} */
export const isObject = (value) => typeof value === 'object' && value !== null && value.constructor !== Float
  && !Array.isArray(value) && !(value instanceof Uint8Array);

/** Above every integer of nine digits. */
const firstMark = 1e9;
const surrogate = /\\u[dD][89a-fA-F]/;
const maybeFloat = /\d(?:[\d.]{16}|(?:\.0+|[eE][-+]?\d+)\s*[,\]}])/;
const escape = /\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[dD][89a-fA-F]|\\./g;
const [quote, backslash, zero, nine, minus, plus, dot, e, E] = Buffer.from('"\\09-+.eE');

/** Tells whether JSON text escapes half a surrogate pair. @param {string} text */
export const holdsHalfPair = (text) => text.includes('\\u') && surrogate.test(text) && text.matchAll(escape).some(([found]) => found.length === 4);

/**
 * Tells whether JSON.parse could have misread the text. Throws a RangeError if the value nests deeper than depth.
 * @param {string} text @param {unknown} value what JSON.parse gave @param {number} depth
 * @param {boolean} floats whether 1.0 is to differ from 1
 */
export const needsCare = (text, value, depth, floats) => holdsHugeNumber(value, depth) || (floats && maybeFloat.test(text));

/** @param {any} value @param {number} depth @returns {boolean} */
function holdsHugeNumber(value, depth) {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return false;
  if (depth <= 0) throw new RangeError('nested too deep');
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) if (holdsHugeNumber(value[i], depth - 1)) return true;
    return false;
  }
  for (const key in value) {
    if (Object.prototype.hasOwnProperty.call(value, key) && holdsHugeNumber(value[key], depth - 1)) return true;
  }
  return false;
}

/**
 * Parses text that is known to be JSON. A large integer becomes a bigint, a whole number with a fraction a Float,
 * and a number that is out of range Infinity. A reviver could read each number's source, but takes several times as long.
 * @param {string} text @param {number} depth
 */
export function parseExactly(text, depth) {
  const { marked, numbers } = markNumbers(text);
  return mapLeaves(parse(marked), depth, (leaf) => typeof leaf === 'number' && leaf >= firstMark ? numbers[leaf - firstMark] : leaf);
}

/** Takes out each number that is long or has a fraction, and puts in its place firstMark plus its index. @param {string} text */
function markNumbers(text) {
  const numbers = [];
  let marked = '', from = 0;
  for (let at = 0; at < text.length; at++) {
    let code = text.charCodeAt(at);
    if (code === quote) {
      while ((code = text.charCodeAt(++at)) !== quote) if (code === backslash) at++;
    } else if (code === minus || (code >= zero && code <= nine)) {
      const start = at;
      let fraction = false;
      for (; ; at++) {
        code = text.charCodeAt(at + 1);
        if (code === dot || code === e || code === E) fraction = true;
        else if (!(code >= zero && code <= nine) && code !== minus && code !== plus) break;
      }
      if (!fraction && at - start < 9) continue;
      marked += text.slice(from, start) + (firstMark + numbers.length);
      numbers.push(exactNumber(text.slice(start, from = at + 1), fraction));
    }
  }
  return { marked: marked + text.slice(from), numbers };
}

/** @param {string} text @param {boolean} fraction whether it has one, or an exponent */
function exactNumber(text, fraction) {
  if (fraction || text.length < 18) {
    const number = Number(text);
    if (fraction) return Number.isInteger(number) ? new Float(number) : number;
    if (Number.isSafeInteger(number)) return number;
  }
  if (text.length > 20) return Infinity;
  const integer = BigInt(text);
  return BigInt.asIntN(64, integer) === integer ? integer : Infinity;
}

/**
 * Replaces, in place, each value that is not an array or an object. Throws a RangeError if those nest deeper than depth.
 * @param {any} value @param {number} depth @param {(leaf: any) => unknown} change @returns {any}
 */
export function mapLeaves(value, depth, change) {
  const list = Array.isArray(value);
  if (!list && !isObject(value)) return change(value);
  if (depth <= 0) throw new RangeError('nested too deep');
  if (list) for (let i = 0; i < value.length; i++) value[i] = mapLeaves(value[i], depth - 1, change);
  else for (const key of Object.keys(value)) value[key] = mapLeaves(value[key], depth - 1, change);
  return value;
}

/**
 * Returns the keys that lead to the first leaf or key that passes the test.
 * @param {any} value @param {(part: unknown) => boolean} test @returns {(string | number)[] | undefined}
 */
export function find(value, test) {
  if (!Array.isArray(value) && !isObject(value)) return test(value) ? [] : undefined;
  for (const [key, member] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const keys = test(key) ? [] : find(member, test);
    if (keys) return [key, ...keys];
  }
  return undefined;
}

/**
 * Finishes a value that parseExactly gave: unless exact, each Float becomes a number. Throws a Refusal for a number that is out of range.
 * @param {unknown} value @param {string} name what the Refusal calls it @param {boolean} exact
 */
export function settleNumbers(value, name, exact) {
  return mapLeaves(value, Infinity, (leaf) => {
    if (leaf === Infinity || leaf === -Infinity) {
      throw new Refusal(Code.params, `${pathOf(name, find(value, (part) => part === leaf) ?? [])} is a number that is out of range`);
    }
    return !exact && leaf instanceof Float ? leaf.valueOf() : leaf;
  });
}
