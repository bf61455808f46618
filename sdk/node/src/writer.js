import { Encoder, orDescription } from './encoder.js';
import { Code, Refusal, errorObject } from './errors.js';
import { isObject, stringify } from './json.js';
import { bulkSize } from './reader.js';

/** How deep an error or a note can nest around its details or its fields, which the depth limit bounds. */
const envelopeDepth = 512;

/** Encodes messages within the limits, and writes each one whole. */
export class Writer {
  /** Whether binary data goes as blobs. */
  refs = false;
  /** Writes to the bulk socket, if that is in effect. @type {((bytes: Uint8Array) => void) | undefined} */
  bulk;

  /** @param {import('./reader.js').Limits} limits @param {(data: string | Uint8Array) => void} write */
  constructor(limits, write) {
    this.limits = limits;
    this.write = write;
  }

  /**
   * Returns a message that holds the value between two pieces of JSON text, or throws a Refusal.
   * @param {string} before @param {unknown} value @param {string} after @param {string} name what a Refusal calls the value
   */
  frame(before, value, after, name, refs = this.refs) {
    const encoder = value instanceof Encoder ? value : new Encoder(this.limits.depth, refs);
    let line = `{"jsonrpc":"2.0",${before}${encoder.text || encoder.encode(value, name)}${after}`;
    const { blobs, blobBytes } = encoder;
    if (blobs.length) line += `,"blobs":${stringify(blobs.map(({ ref, bytes }) => ({ ref, size: bytes.length })))}`;
    line += '}';
    this.check(line.length * 3 > this.limits.line ? Buffer.byteLength(line) : 0, blobBytes);
    return { line, blobs, blobBytes };
  }

  /**
   * Like frame, for an error or a note.
   * @param {string} before @param {object} value @param {string} after
   */
  envelope(before, value, after) {
    const encoder = new Encoder(envelopeDepth, false);
    encoder.text = encoder.encode(value, 'message');
    return this.frame(before, encoder, after, 'message');
  }

  /** @param {number} lineBytes @param {number} blobBytes */
  check(lineBytes, blobBytes) {
    const { line, blob } = this.limits;
    if (lineBytes > line) throw new Refusal(Code.resultLimit, `the value is over the line limit of ${line} bytes`);
    if (blobBytes > blob) throw new Refusal(Code.resultLimit, `the value is over the blob limit of ${blob} bytes`);
  }

  /**
   * Returns an error reply, with as much of the error as can be sent.
   * @param {string} before @param {unknown} error @param {string} after
   */
  error(before, error, after) {
    const { code, message, data } = errorObject(error);
    const brief = (/** @type {number} */ length) => ({
      code,
      message: message.slice(0, length).toWellFormed(),
      data: data && { type: typeof data.type === 'string' ? data.type.toWellFormed() : undefined, permanent: data.permanent === true || undefined },
    });
    try {
      return this.envelope(`${before}"error":`, { code, message: message.toWellFormed(), data: data && this.#sendable(data) }, after);
    } catch {
      // An escape takes up to six bytes.
      const text = stringify(brief(Math.max(16, (this.limits.line - 256) / 6)));
      return { line: `{"jsonrpc":"2.0",${before}"error":${text}${after}}` };
    }
  }

  /** Returns an error's data with the details encoded or described, in each cause too. @param {Record<string, any>} data @returns {object} */
  #sendable(data) {
    return { ...data, details: orDescription(data.details, this.limits.depth), cause: isObject(data.cause) ? this.#sendable(data.cause) : data.cause };
  }

  /** @param {{line: string, blobs?: {bytes: Uint8Array}[], blobBytes?: number}} frame */
  send({ line, blobs, blobBytes = 0 }) {
    this.write(`${line}\n`);
    if (!blobs || blobBytes === 0) return;
    const write = (blobBytes >= bulkSize && this.bulk) || this.write;
    for (const { bytes } of blobs) write(bytes);
  }
}
