import { performance } from 'node:perf_hooks';
import { Encoder, orDescription } from './encoder.js';
import { Code, Refusal } from './errors.js';
import { describe } from './log.js';

/** @typedef {import('./session.js').Session} Session */

const levels = ['trace', 'debug', 'info', 'warn', 'error'];

/** Returns a log record's fields, with a description for each that cannot be sent. @param {any} fields @param {number} depth */
function sendable(fields, depth) {
  if (fields == null) return undefined;
  const whole = orDescription(fields, depth);
  if (typeof whole === 'object') return whole.text[0] === '{' ? whole : { fields: orDescription(fields, depth - 1) };
  try {
    if (Object.getPrototypeOf(fields) !== Object.prototype) return { fields: whole };
    return Object.fromEntries(Object.entries(fields).map(([key, value]) => [describe(key), orDescription(value, depth - 1)]));
  } catch {
    return { fields: whole }; // a getter threw
  }
}

/** A job's context. Handlers see the part that types.d.ts declares. */
export class Job {
  started = 0;
  cancelled = false;
  answered = false;
  retiring = false;
  /** Settles when the job has ended, if it waits. @type {Promise<void> | WeakRef<Promise<void>> | undefined} */
  pending;
  /** @type {AbortController | undefined} */
  #controller;
  #reported = -Infinity;
  /** Ends a wait for credit. @type {(() => void) | undefined} */
  wake;
  /** What runs it. @type {import('./session.js').Method | undefined} */
  target;
  /** Why the job is not to run. @type {Refusal | undefined} */
  refusal;
  /** @type {{size: number, lines: string[]} | undefined} */
  batch;

  /** @param {Session} session @param {any} request @param {boolean} careful */
  constructor(session, request, careful) {
    this.session = session;
    this.careful = careful;
    this.id = request.id;
    this.method = request.method;
    this.params = request.params ?? {};
    this.meta = request.meta;
    /** @type {number | undefined} */
    this.credit = this.meta?.credit === undefined ? undefined : Number(this.meta.credit);
  }

  get attempt() { return this.meta?.attempt ?? 1; }
  get name() { return this.meta?.name ?? ''; }
  get tag() { return this.meta?.tag ?? ''; }
  get traceparent() { return this.meta?.traceparent ?? ''; }

  get timeLeft() {
    const timeout = this.meta?.timeout;
    return timeout == null ? null : Math.max(0, Math.floor(Number(timeout) - (performance.now() - this.started)));
  }

  // An AbortController costs more than a small job, so it is made on demand.
  get signal() {
    this.#controller ??= new AbortController();
    if (this.cancelled) this.#controller.abort(new Refusal(Code.cancelled, 'cancelled'));
    return this.#controller.signal;
  }

  cancel() {
    this.cancelled = true;
    this.#controller?.abort(new Refusal(Code.cancelled, 'cancelled'));
    this.wake?.();
  }

  retire() {
    this.retiring = true;
    if (this.answered) this.session.retire(`a job of ${this.method} asked for that after its end`);
  }

  /** The id as JSON. */
  get key() { return typeof this.id === 'number' ? `${this.id}` : new Encoder(0, false).encode(this.id, 'id'); }

  /** @param {number} done @param {number} [total] @param {string} [message] */
  progress(done, total, message) {
    const now = performance.now();
    if (this.answered || this.id === undefined || (now - this.#reported < 50 && !(done >= (total ?? Infinity)))) return;
    this.#reported = now;
    this.#notify('progress', { id: this.id, done, total, message: message == null ? undefined : describe(message) });
  }

  /** @param {string} level @param {string} message @param {object} [fields] */
  log(level, message, fields) {
    if (!levels.includes(level)) throw new TypeError(`unknown log level ${level}: use one of ${levels.join(', ')}`);
    if (levels.indexOf(level) < levels.indexOf(this.session.logLevel)) return;
    const id = this.answered ? undefined : this.id;
    const sent = this.#notify('log', { id, level, message: describe(message), fields: sendable(fields, this.session.limits.depth) });
    if (!sent) console.error('%s: %s', level, message, fields ?? '');
  }

  /** Tells whether the note was sent. One that cannot be sent never fails the job. @param {string} kind @param {object} params */
  #notify(kind, params) {
    const { capabilities, writer } = this.session;
    if (!capabilities.has(kind)) return false;
    try {
      writer.send(writer.envelope(`"method":"rpc.${kind}","params":`, params, ''));
      return true;
    } catch (error) {
      if (error instanceof Refusal) return false;
      throw error;
    }
  }

  /** @param {string} method @param {unknown} [params] @param {{pool?: string, timeout?: number}} [options] */
  call(method, params, options) {
    const result = this.session.nested.call(this, method, params, options);
    // A handler that starts several jobs may stop at the first error, and leave the rest unawaited.
    result.catch(() => {});
    return result;
  }
}
