'use strict';

const { Encoder } = require('./encoder.js');
const { Code, Refusal, errorObject } = require('./errors.js');
const { bulkSize } = require('./reader.js');

/** Encodes messages within the limits, and writes each one whole. */
class Writer {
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
   * @param {string} before @param {unknown} value @param {string} after
   */
  frame(before, value, after, refs = this.refs) {
    const encoder = value instanceof Encoder ? value : new Encoder(this.limits.depth, refs);
    let line = `{"jsonrpc":"2.0",${before}${encoder.text || encoder.encode(value)}${after}`;
    const { blobs, blobBytes } = encoder;
    if (blobs.length) line += `,"blobs":${JSON.stringify(blobs.map(({ ref, bytes }) => ({ ref, size: bytes.length })))}`;
    line += '}';
    this.check(line.length * 3 > this.limits.line ? Buffer.byteLength(line) : 0, blobBytes);
    return { line, blobs, blobBytes };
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
      data: data && { type: 'type' in data ? data.type : undefined, permanent: 'permanent' in data ? data.permanent : undefined },
    });
    try {
      return this.frame(`${before}"error":`, { code, message: message.toWellFormed(), data }, after, false);
    } catch {
      // An escape takes up to six bytes.
      const text = JSON.stringify(brief(Math.max(16, (this.limits.line - 256) / 6)));
      return { line: `{"jsonrpc":"2.0",${before}"error":${text}${after}}` };
    }
  }

  /** @param {{line: string, blobs?: {bytes: Uint8Array}[], blobBytes?: number}} frame */
  send({ line, blobs, blobBytes = 0 }) {
    this.write(`${line}\n`);
    if (!blobs || blobBytes === 0) return;
    const write = (blobBytes >= bulkSize && this.bulk) || this.write;
    for (const { bytes } of blobs) write(bytes);
  }
}

module.exports = { Writer };
