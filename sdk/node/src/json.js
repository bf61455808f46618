// JSON that keeps what JSON.parse and JSON.stringify lose: 64-bit integers, 1.0 and binary data.
import { randomBytes } from 'node:crypto';
import { Code, Refusal, messageOf } from './errors.js';

/** A number that is sent with a fraction even when it is whole, as in 1.0. */
export class Float extends Number {}

/** @param {unknown} value @returns {value is Record<string, any>} */
export const isObject = (value) => typeof value === 'object' && value !== null && value.constructor !== Float
  && !Array.isArray(value) && !(value instanceof Uint8Array);

const fresh = () => randomBytes(12).toString('hex');
const suspect = /\d(?:\d{15}|(?:\.0+|[eE][-+]?\d+)\s*[,\]}])|\\u[dD]/;
const token = /\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[dD][89a-fA-F]|\\.|"|-?\d[-+.\deE]*/g;
const marker = fresh();

/** Tells whether JSON.parse could misread the text. @param {string} text */
export const needsCare = (text) => suspect.test(text);

/**
 * Parses text that is known to be JSON. A large integer becomes a bigint, a whole number with a fraction a Float,
 * and a number that is out of range Infinity.
 * @param {string} text @param {number} depth
 */
export function parseExactly(text, depth) {
  let quoted = false;
  const marked = text.replace(token, (found) => {
    if (found === '"') quoted = !quoted;
    else if (found.length === 4 && found[0] === '\\') throw new SyntaxError('half a surrogate pair');
    else if (!quoted && (found.length > 15 || /[.eE]/.test(found))) return `"${marker}${found}"`;
    return found;
  });
  return mapLeaves(JSON.parse(marked), depth, (leaf) =>
    typeof leaf === 'string' && leaf.startsWith(marker) ? exactNumber(leaf.slice(marker.length)) : leaf);
}

/** @param {string} text */
function exactNumber(text) {
  const number = Number(text);
  if (/[.eE]/.test(text)) return Number.isInteger(number) ? new Float(number) : number;
  if (Number.isSafeInteger(number)) return number;
  return text.length <= 20 && BigInt.asIntN(64, BigInt(text)) === BigInt(text) ? BigInt(text) : Infinity;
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

/** Throws a RangeError if what JSON.parse gave nests deeper than depth. @param {any} value @param {number} depth */
export function checkDepth(value, depth) {
  if (typeof value !== 'object' || value === null) return;
  if (depth <= 0) throw new RangeError('nested too deep');
  if (Array.isArray(value)) for (const element of value) checkDepth(element, depth - 1);
  else for (const key in value) if (Object.hasOwn(value, key)) checkDepth(value[key], depth - 1);
}

/** @param {unknown} leaf */
export const unbox = (leaf) => leaf instanceof Float ? leaf.valueOf() : leaf;

// eslint-disable-next-line no-control-regex -- these are what JSON escapes
const escaped = /["\\\x00-\x1f\ud800-\udfff]/;

/** @param {string} text */
function quote(text) {
  if (!escaped.test(text)) return `"${text}"`;
  if (!text.isWellFormed()) throw new TypeError('a string holds half a surrogate pair');
  return JSON.stringify(text);
}

/** Encodes the values of one message, and collects its blobs. */
export class Encoder {
  /** @type {{ref: string, bytes: Uint8Array}[]} */
  blobs = [];
  blobBytes = 0;
  text = '';

  /** @param {number} depth @param {boolean} refs whether binary data goes as blobs, and not as base64 */
  constructor(depth, refs) {
    this.depth = depth;
    this.refs = refs;
  }

  /** Throws a Refusal for a value that is too deep or has no JSON form. @param {unknown} value */
  encode(value, depth = this.depth) {
    try {
      return this.#value(value, depth);
    } catch (error) {
      throw error instanceof Refusal ? error : new Refusal(Code.unencodable, `no JSON form: ${messageOf(error)}`);
    }
  }

  /** Makes this encoder stand for the array of values that it has encoded. @param {string[]} texts */
  join(texts) {
    this.text = `[${texts.join()}]`;
    return this;
  }

  /** @param {any} value @param {number} depth @returns {string} */
  #value(value, depth) {
    switch (typeof value) {
      case 'string': return quote(value);
      case 'number':
        if (!Number.isFinite(value)) throw new TypeError(`the number ${value}`);
        return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : `${value}`;
      case 'boolean': case 'bigint': return `${value}`;
      case 'undefined': return 'null';
      case 'object': return value === null ? 'null' : this.#object(value, depth);
      default: throw new TypeError(`a ${typeof value}`);
    }
  }

  /** @param {any} value @param {number} depth */
  #object(value, depth) {
    if (value instanceof Uint8Array) return this.#blob(value);
    if (value instanceof Float) return this.#value(value.valueOf(), depth).replace(/^-?\d+$/, '$&.0');
    if (typeof value.toJSON === 'function') return this.#value(value.toJSON(), depth);
    if (depth <= 0) throw new Refusal(Code.resultLimit, `the value nests deeper than the limit of ${this.depth}`);
    let text = '';
    if (Array.isArray(value)) {
      for (const element of value) text += (text && ',') + this.#value(element, depth - 1);
      return `[${text}]`;
    }
    // A Map, a Set or a Promise would silently become {}.
    if (value[Symbol.toStringTag]) throw new TypeError(`a ${value[Symbol.toStringTag]}`);
    for (const key of Object.keys(value)) {
      const member = value[key];
      if (member !== undefined) text += `${text && ','}${quote(key)}:${this.#value(member, depth - 1)}`;
    }
    return `{${text}}`;
  }

  /** @param {Uint8Array} bytes */
  #blob(bytes) {
    if (!this.refs) return `"${Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('base64')}"`;
    const ref = fresh();
    this.blobs.push({ ref, bytes });
    this.blobBytes += bytes.length;
    return `"${ref}"`;
  }
}
