'use strict';

const { randomBytes } = require('node:crypto');
const { Code, Refusal, messageOf } = require('./errors.js');
const { Float } = require('./json.js');

/** Stands for a number on its way through JSON.stringify. */
const marker = randomBytes(9).toString('base64url');

/** Encodes the values of one message, and collects its blobs. */
class Encoder {
  /** @type {{ref: string, bytes: Uint8Array}[]} */
  blobs = [];
  blobBytes = 0;
  text = '';
  /** What the markers stand for, in order. @type {string[] | undefined} */
  #numbers;

  /** @param {number} depth @param {boolean} refs whether binary data goes as blobs, and not as base64 */
  constructor(depth, refs) {
    this.depth = depth;
    this.refs = refs;
  }

  /** Throws a Refusal for a value that is too deep or has no JSON form. @param {unknown} value */
  encode(value, depth = this.depth) {
    this.#numbers = undefined;
    try {
      const text = JSON.stringify(this.#plain(value, depth)) ?? 'null';
      const numbers = this.#numbers;
      return numbers ? text.split(`"${marker}"`).reduce((done, next, i) => done + numbers[i - 1] + next) : text;
    } catch (error) {
      throw error instanceof Refusal ? error : new Refusal(Code.unencodable, `no JSON form: ${messageOf(error)}`);
    }
  }

  /** Makes this encoder stand for the array of values that it has encoded. @param {string[]} texts */
  join(texts) {
    this.text = `[${texts.join()}]`;
    return this;
  }

  /**
   * Returns what JSON.stringify is to get for the value: itself, or a copy in which some parts have stand-ins.
   * @param {any} value @param {number} depth @returns {unknown}
   */
  #plain(value, depth) {
    if (typeof value === 'string') {
      if (!value.isWellFormed()) throw new TypeError('a string holds half a surrogate pair');
      return value;
    }
    if (typeof value === 'number') {
      if (!Number.isFinite(value)) throw new TypeError(`the number ${value}`);
      return Math.abs(value) > Number.MAX_SAFE_INTEGER ? this.#number(value.toExponential()) : value;
    }
    if (typeof value === 'object') return value && this.#object(value, depth);
    if (typeof value === 'bigint') return this.#number(`${value}`);
    if (typeof value === 'boolean' || value === undefined) return value;
    throw new TypeError(`a ${typeof value}`);
  }

  /** @param {any} value @param {number} depth */
  #object(value, depth) {
    if (value instanceof Uint8Array) return this.#blob(value);
    if (value instanceof Number) {
      const number = value.valueOf();
      return value instanceof Float && Number.isSafeInteger(number) ? this.#number(`${number}.0`) : this.#plain(number, depth);
    }
    if (typeof value.toJSON === 'function') return this.#plain(value.toJSON(), depth);
    if (depth <= 0) throw new Refusal(Code.resultLimit, `the value nests deeper than the depth limit of ${this.depth}`);
    let copy;
    if (Array.isArray(value)) {
      for (let i = 0; i < value.length; i++) {
        const element = value[i], plain = this.#plain(element, depth - 1);
        if (plain !== element) (copy ??= [...value])[i] = plain;
      }
      return copy ?? value;
    }
    // A Map, a Set or a Promise would silently become {}.
    if (value[Symbol.toStringTag]) throw new TypeError(`a ${value[Symbol.toStringTag]}`);
    for (const key in value) {
      if (!Object.prototype.hasOwnProperty.call(value, key)) continue; // within for-in, V8 makes this form free
      this.#plain(key, depth);
      const member = value[key], plain = this.#plain(member, depth - 1);
      if (plain !== member) (copy ??= { ...value })[key] = plain;
    }
    return copy ?? value;
  }

  /** Returns a stand-in for a number that JSON.stringify would not spell so. @param {string} text */
  #number(text) {
    (this.#numbers ??= []).push(text);
    return marker;
  }

  /** @param {Uint8Array} bytes */
  #blob(bytes) {
    if (!this.refs) return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('base64');
    const ref = randomBytes(12).toString('hex');
    this.blobs.push({ ref, bytes });
    this.blobBytes += bytes.length;
    return ref;
  }
}

module.exports = { Encoder };
