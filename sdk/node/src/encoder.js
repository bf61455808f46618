import { randomBytes } from 'node:crypto';
import { types } from 'node:util';
import { opaque } from './classes.js';
import { Code, Refusal, messageOf } from './errors.js';
import { Float, find, holdsHalfPair, isRawJSON, parse, pathOf, stringify } from './json.js';
import { describe } from './log.js';

/** Stands for a piece of JSON text on its way through JSON.stringify. JSON.rawJSON is slower, and takes no object. */
const marker = randomBytes(9).toString('base64url');

/** JSON text that is sent as it is. */
class Raw {
  /** @param {string} text */
  constructor(text) { this.text = text; }
}

/** Why a value cannot be sent. It gathers its place as it unwinds the walk, so a walk that succeeds keeps no path. */
class Fault {
  /** From the inside out. @type {{holder: object, key: string | number}[]} */
  steps = [];

  /** @param {string} what */
  constructor(what) { this.what = what; }

  /** @param {unknown} error a Fault, or what a getter or a toJSON method threw */
  static of(error) { return error instanceof Fault ? error : new Fault(`threw when it was read: ${messageOf(error)}`); }

  /** @param {object} holder @param {string | number} key */
  within(holder, key) {
    this.steps.push({ holder, key });
    return this;
  }

  /** @param {string} name @param {number} limit */
  refusal(name, limit) {
    const steps = this.steps.toReversed();
    const keys = steps.map(({ key }) => key);
    if (this.what !== tooDeep) return new Refusal(Code.unencodable, `no JSON form: ${pathOf(name, keys)} ${this.what}`);
    const seen = new Set();
    for (const [i, { holder }] of steps.entries()) {
      if (seen.has(holder)) return new Refusal(Code.unencodable, `no JSON form: ${pathOf(name, keys.slice(0, i))} is a circular reference`);
      seen.add(holder);
    }
    return new Refusal(Code.resultLimit, `${name} nests deeper than the depth limit of ${limit}`);
  }
}

/** A toJSON on one of these is nobody's choice for a given value. @type {any[]} */
const universal = [Object.prototype, Array.prototype];

const tooDeep = 'nests too deep';

/** With more keys than this, V8 keeps an object as a hash table, which costs more to copy than to encode. */
const wide = 128;

/** Encodes the values of one message, and collects its blobs. */
export class Encoder {
  /** @type {{ref: string, bytes: Uint8Array}[]} */
  blobs = [];
  blobBytes = 0;
  text = '';
  /** What the markers stand for, in order. @type {string[] | undefined} */
  #texts;

  /** @param {number} depth @param {boolean} refs whether binary data goes as blobs, and not as base64 */
  constructor(depth, refs) {
    this.depth = depth;
    this.refs = refs;
  }

  /**
   * Throws a Refusal for a value that is too deep or has no JSON form.
   * @param {unknown} value @param {string} name what a Refusal calls it
   */
  encode(value, name, depth = this.depth) {
    let text;
    try {
      text = this.#text(value, depth) ?? 'null';
    } catch (error) {
      if (error instanceof RangeError && error.message === 'Invalid string length') {
        throw new Refusal(Code.resultLimit, `${name} is over Node's limit on the length of a string`);
      }
      throw Fault.of(error).refusal(name, this.depth);
    }
    if (!holdsHalfPair(text)) return text;
    const keys = find(parse(text), (part) => typeof part === 'string' && !part.isWellFormed());
    throw new Refusal(Code.unencodable, `no JSON form: ${pathOf(name, keys ?? [])} holds half a surrogate pair`);
  }

  /** Makes this encoder stand for the array of values that it has encoded. @param {string[]} texts */
  join(texts) {
    this.text = `[${texts.join()}]`;
    return this;
  }

  /** @param {unknown} value @param {number} depth @returns {string | undefined} */
  #text(value, depth) {
    const outer = this.#texts;
    this.#texts = undefined;
    const plain = this.#plain(value, depth);
    const text = typeof plain === 'number' ? `${plain}` : stringify(plain);
    const texts = this.#texts;
    this.#texts = outer;
    return texts ? text.split(`"${marker}"`).reduce((done, next, i) => done + texts[i - 1] + next) : text;
  }

  /**
   * Returns a copy for JSON.stringify, so that a getter is read once. Some parts of it have stand-ins.
   * @param {any} value @param {number} depth @returns {unknown}
   */
  #plain(value, depth) {
    if (typeof value === 'string') return value;
    if (typeof value === 'number') {
      if (value !== 0 && Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
      if (value === 0) return Object.is(value, -0) ? this.#raw('-0') : 0;
      if (!Number.isFinite(value)) throw new Fault(`is the number ${value}`);
      return this.#raw(value.toExponential());
    }
    if (typeof value === 'object') return value && this.#object(value, depth);
    if (typeof value === 'boolean' || value === undefined) return value;
    if (typeof value === 'bigint') return this.#raw(`${value}`);
    throw new Fault(`is a ${typeof value}`);
  }

  /** @param {any} value @param {number} depth @returns {unknown} */
  #object(value, depth) {
    const { toJSON } = value;
    if (typeof toJSON === 'function' && !universal.some((prototype) => prototype.toJSON === toJSON) && !(value instanceof Uint8Array)) {
      if (types.isDate(value) && Number.isNaN(value.getTime())) throw new Fault('is an invalid Date');
      const form = toJSON.call(value);
      if (form !== value) return this.#plain(form, depth);
    }
    if (Array.isArray(value)) return this.#elements(value, depth);
    if (Object.getPrototypeOf(value) !== Object.prototype) return this.#instance(value, depth);
    const keys = Object.keys(value);
    if (keys.length === 0 && Object.getOwnPropertySymbols({ ...value }).length > 0) throw new Fault('has only symbols for keys');
    return keys.length > wide ? this.#table(value, keys, depth) : this.#members(value, depth);
  }

  /** @param {any} value @param {number} depth */
  #instance(value, depth) {
    if (value instanceof Uint8Array) return this.#blob(value);
    if (value instanceof Raw) return this.#raw(value.text);
    if (isRawJSON(value)) return this.#raw(value.rawJSON);
    if (value instanceof Number || value instanceof String || value instanceof Boolean) {
      const inner = value.valueOf();
      if (!(value instanceof Float && Number.isSafeInteger(inner))) return this.#plain(inner, depth);
      return this.#raw(Object.is(inner, -0) ? '-0.0' : `${inner}.0`);
    }
    const what = opaque(value);
    if (what) throw new Fault(`is ${what}`);
    return this.#members(value, depth);
  }

  /** @param {unknown[]} value @param {number} depth */
  #elements(value, depth) {
    if (depth <= 0) throw new Fault(tooDeep);
    const copy = [...value];
    let i = 0;
    try {
      for (; i < copy.length; i++) {
        const element = copy[i];
        const plain = this.#plain(element, depth - 1);
        if (plain !== element) copy[i] = plain;
      }
    } catch (error) {
      throw Fault.of(error).within(value, i);
    }
    return copy;
  }

  /** @param {Record<string, unknown>} value @param {number} depth */
  #members(value, depth) {
    if (depth <= 0) throw new Fault(tooDeep);
    const copy = { ...value };
    let at = '';
    try {
      for (const key in copy) {
        if (!Object.prototype.hasOwnProperty.call(copy, key)) continue; // within for-in, V8 makes this form free
        at = key;
        const member = copy[key];
        const plain = this.#plain(member, depth - 1);
        if (plain !== member) copy[key] = plain;
      }
    } catch (error) {
      throw Fault.of(error).within(value, at);
    }
    return copy;
  }

  /** @param {Record<string, unknown>} value @param {string[]} keys @param {number} depth */
  #table(value, keys, depth) {
    if (depth <= 0) throw new Fault(tooDeep);
    let members = '';
    for (const key of keys) {
      try {
        const text = this.#text(value[key], depth - 1);
        if (text !== undefined) members += `${members && ','}${stringify(key)}:${text}`;
      } catch (error) {
        throw Fault.of(error).within(value, key);
      }
    }
    return this.#raw(`{${members}}`);
  }

  /** Returns a stand-in for what JSON.stringify would not spell so. @param {string} text */
  #raw(text) {
    (this.#texts ??= []).push(text);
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

/** Encodes a value that must not fail its job: one that cannot be sent is described. @param {unknown} value @param {number} depth */
export function orDescription(value, depth) {
  try {
    return value === undefined ? undefined : new Raw(new Encoder(depth, false).encode(value, 'value'));
  } catch {
    return describe(value);
  }
}

/** Copies blobs that are sent later, since their owner can refill them. @param {Encoder['blobs']} blobs */
export function keep(blobs, from = 0) {
  for (let i = from; i < blobs.length; i++) blobs[i].bytes = Buffer.from(blobs[i].bytes);
}
