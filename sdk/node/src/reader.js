import { isAscii, isUtf8, transcode } from 'node:buffer';
import { Code, Refusal, messageOf } from './errors.js';
import { holdsHalfPair, mapLeaves, needsCare, parse, parseExactly } from './json.js';

/** @typedef {{line: number, depth: number, blob: number}} Limits */
/** @typedef {{message: any, careful: boolean, refusal?: Refusal, size: number, filled: number, bytes?: Buffer}} Awaited a message whose blobs are still coming */
/** @type {Readonly<Limits>} */
export const defaultLimits = Object.freeze({ line: 64 << 20, depth: 512, blob: 1 << 30 });

/** A message's blobs go on the bulk socket from this size. */
export const bulkSize = 65536;

/** Decodes valid UTF-8. On long text beyond ASCII, transcode is faster. @param {Buffer} bytes */
const decode = (bytes) => isAscii(bytes) ? bytes.toString() : transcode(bytes, 'utf8', 'utf16le').toString('utf16le');

/** Turns chunks of the wire into messages. It keeps no reference to a chunk. */
export class Reader {
  /** Whether 1.0 is to be a Float in a message, which takes a closer look. @type {(method: string) => boolean} */
  floats = () => true;
  /** Reads from the bulk socket, if that is in effect, and returns 0 at its end. @type {((into: Buffer) => number) | undefined} */
  bulk;
  /** @type {Buffer[]} */
  #parts = [];
  #length = 0;
  /** @type {Awaited | undefined} */
  #awaited;

  /**
   * @param {Limits} limits
   * @param {(message: any, careful: boolean, refusal?: Refusal) => void} deliver
   *   gets each message; careful says that it may hold a Float or an Infinity
   */
  constructor(limits, deliver) {
    this.limits = limits;
    this.deliver = deliver;
  }

  /** @param {Buffer} chunk */
  push(chunk) {
    const valid = isUtf8(chunk);
    for (let at = 0; at < chunk.length;) {
      if (this.#awaited) {
        at += this.#fill(this.#awaited, chunk.subarray(at));
        continue;
      }
      const end = chunk.indexOf(10, at);
      if (valid && end >= 0 && this.#length === 0 && end - at <= this.limits.line) {
        this.#parse(end - at < 4096 ? chunk.toString('utf8', at, end) : decode(chunk.subarray(at, end)));
      } else {
        const part = chunk.subarray(at, end < 0 ? chunk.length : end);
        this.#length += part.length;
        if (this.#length <= this.limits.line) this.#parts.push(Buffer.from(part));
        if (end < 0) return;
        this.endLine();
      }
      at = end + 1;
    }
  }

  /** Takes what has gathered as a line. */
  endLine() {
    const line = this.#length <= this.limits.line && Buffer.concat(this.#parts);
    this.#parts = [];
    this.#length = 0;
    if (!line) this.#refuse(Code.requestLimit, `the request is over the line limit of ${this.limits.line} bytes`);
    else if (!isUtf8(line)) this.#refuse(Code.parse, 'not JSON: the line is not UTF-8');
    else this.#parse(decode(line));
  }

  /** @param {number} code @param {string} message */
  #refuse(code, message) {
    this.deliver({ id: null }, false, new Refusal(code, message));
  }

  /** @param {string} text */
  #parse(text) {
    if (text[0] !== '{' && /^[ \t\r]*$/.test(text)) return;
    const { depth } = this.limits;
    let message, refusal, careful = false;
    try {
      message = parse(text);
      if (holdsHalfPair(text)) throw new SyntaxError('half a surrogate pair');
      // Params lie deeper in a batch, and so does the value of an item.
      const room = depth + (Array.isArray(message) || message?.method === 'rpc.item' ? 2 : 1);
      careful = needsCare(text, message, room, this.floats(message?.method));
      if (careful) message = parseExactly(text, room);
    } catch (error) {
      refusal = error instanceof RangeError
        ? new Refusal(Code.requestLimit, `the request nests deeper than the depth limit of ${depth}`)
        : new Refusal(Code.parse, `not JSON: ${messageOf(error)}`);
    }
    const blobs = message?.blobs;
    if (blobs === undefined) return this.deliver(refusal ? { id: null } : message, careful, refusal);
    if (!Array.isArray(blobs) || !blobs.every((b) => typeof b?.ref === 'string' && Number.isSafeInteger(b.size) && b.size >= 0)) {
      return this.deliver(message, careful, new Refusal(Code.request, 'invalid request: malformed blobs'));
    }
    const size = blobs.reduce((sum, blob) => sum + blob.size, 0);
    if (size > this.limits.blob) refusal ??= new Refusal(Code.requestLimit, `the request is over the blob limit of ${this.limits.blob} bytes`);
    const awaited = { message, careful, refusal, size, filled: 0, bytes: refusal ? undefined : Buffer.allocUnsafe(size) };
    if (size === 0) this.#complete(awaited);
    else if (size >= bulkSize && this.bulk) this.#fillFrom(awaited, this.bulk);
    else this.#awaited = awaited;
  }

  /**
   * Returns how much of the chunk belongs to the awaited blobs.
   * @param {Awaited} awaited @param {Buffer} chunk
   */
  #fill(awaited, chunk) {
    const taken = Math.min(chunk.length, awaited.size - awaited.filled);
    if (awaited.bytes) chunk.copy(awaited.bytes, awaited.filled, 0, taken);
    awaited.filled += taken;
    if (awaited.filled === awaited.size) this.#complete(awaited);
    return taken;
  }

  /** Drops the message if its blobs are cut short. @param {Awaited} awaited @param {(into: Buffer) => number} read */
  #fillFrom(awaited, read) {
    const { bytes, size } = awaited;
    const room = bytes ?? Buffer.allocUnsafe(bulkSize);
    while (awaited.filled < size) {
      const taken = read(bytes ? room.subarray(awaited.filled) : room.subarray(0, size - awaited.filled));
      if (taken === 0) return;
      awaited.filled += taken;
    }
    this.#complete(awaited);
  }

  /** @param {Awaited} awaited */
  #complete({ message, careful, refusal, bytes }) {
    this.#awaited = undefined;
    if (bytes) {
      const byRef = new Map();
      let at = 0;
      for (const { ref, size } of message.blobs) byRef.set(ref, bytes.subarray(at, at += size));
      mapLeaves(message, Infinity, (leaf) => byRef.get(leaf) ?? leaf);
    }
    this.deliver(message, careful, refusal);
  }
}
