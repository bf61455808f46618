import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';
import { Encoder, keep } from './encoder.js';
import { Code, Refusal, errorObject, isOutOfFiles, messageOf } from './errors.js';
import { adopt, welcome } from './handshake.js';
import { drain } from './items.js';
import { Job } from './job.js';
import { isObject, settleNumbers } from './json.js';
import { warn } from './log.js';
import { Nested } from './nested.js';
import { bind } from './params.js';
import { Reader, defaultLimits } from './reader.js';
import { Writer } from './writer.js';

/**
 * @typedef {object} Port what a session needs from its process
 * @property {(data: string | Uint8Array) => void} write
 * @property {(status: number) => void} exit
 * @property {(inodes: any) => string[]} [offer] the capabilities that these descriptors allow
 * @property {() => void} [usePipes]
 * @property {{read: Reader['bulk'], write: Writer['bulk']}} [bulk]
 * @property {() => number | undefined} [ticket] takes the next ticket, if there is one
 */
/** @typedef {{handler: Function, doc?: string, params?: import('./params.js').Param[], exact: boolean}} Method */

/** The longest that jobs follow one another, in milliseconds, before signals and the wire get a turn. */
const slice = 5;

/** @param {unknown} id */
const validId = (id) => id === null || typeof id === 'string' || typeof id === 'bigint' || Number.isFinite(id);

/** @param {any} value */
const isGenerator = (value) => typeof value?.next === 'function' && typeof value.return === 'function';

/** One conversation with a host: gives each request its turn and exactly one reply. */
export class Session {
  /** @type {Set<string>} */
  capabilities = new Set();
  logLevel = 'info';
  nested = new Nested();
  ended = false;
  /** Is set if the session has a process to itself. @type {import('./guard.js').Guard | undefined} */
  guard;
  /** Jobs in order of arrival; those before #next have had their turn. @type {Job[]} */
  #queue = [];
  #next = 0;
  /** Jobs that hold a slot while they wait for something. @type {Set<Job>} */
  running = new Set();
  /** @type {'new' | 'starting' | 'ready' | 'over'} */
  #state = 'new';
  /** The request that waits for the start-up code. @type {Job | undefined} */
  #starter;
  #status = 0;
  #retired = false;
  #terminated = false;
  #paused = false;
  #breathed = performance.now();

  /** @param {Map<string, Method>} methods @param {import('./types.js').WorkerOptions} options @param {Port} port */
  constructor(methods, options, port) {
    this.methods = methods;
    this.options = options;
    this.slots = options.concurrency ?? 1;
    this.port = port;
    this.limits = { ...defaultLimits };
    this.writer = new Writer(this.limits, (data) => port.write(data));
    this.reader = new Reader(this.limits, (message, careful, refusal) => this.#receive(message, careful, refusal));
    this.reader.floats = (method) => methods.get(method)?.exact !== false;
  }

  /** @param {Buffer} chunk */
  push(chunk) {
    this.#breathed = performance.now();
    this.reader.push(chunk);
    this.#pump();
  }

  /** The input has ended. */
  end() {
    this.reader.endLine();
    this.ended = true;
    this.nested.end();
    for (const job of this.running) job.wake?.();
    this.#pump();
  }

  terminate() {
    this.#terminated = this.#retired = true;
    for (const job of this.running) this.#cancel(job);
    this.#pump();
  }

  /** Starts no more jobs. The host learns of it from the next reply. @param {string} reason */
  retire(reason) {
    if (!this.#retired) warn(`the worker retires: ${reason}`);
    this.#retired = true;
  }

  /** Takes in an uncaught error that is no running job's. @param {unknown} error */
  strayError(error) {
    if (this.#state === 'new') this.#exit(70);
    else if (this.#state === 'starting') this.#failStart(error);
    else if (this.#state === 'over') this.#status = 70;
    else this.retire('an error was not caught');
  }

  /** Answers a job whose handler cannot be waited for, and tells what is left of it to stop. @param {Job} job @param {unknown} error */
  abandon(job, error) {
    this.#answerCrashed(job, error);
    this.#cancel(job);
    this.#pump();
  }

  /** Answers the running jobs for a process that cannot go on. @param {unknown} error */
  crash(error) {
    warn(messageOf(error));
    for (const job of this.running) this.#answerCrashed(job, error);
    this.#exit(70);
  }

  /** @param {Job} job @param {unknown} error */
  #answerCrashed(job, error) {
    const { message, data } = errorObject(error);
    this.#retired = true;
    this.#status = 70;
    this.#finish(job, true, new Refusal(Code.crashed, message, data));
  }

  overdue() { return performance.now() - this.#breathed > slice; }

  /** Lets the event loop poll, which one immediate does not ensure. */
  async breathe() {
    await setImmediate();
    await setImmediate();
    this.#breathed = performance.now();
  }

  /** @param {any} message @param {boolean} careful @param {Refusal} [refusal] */
  #receive(message, careful, refusal) {
    if (!Array.isArray(message) || message.length === 0) return this.#accept(message, careful, refusal);
    const batch = { size: 0, lines: [] };
    for (const request of message) this.#accept(request, careful, undefined, batch);
  }

  /** @param {any} message @param {boolean} careful @param {Refusal} [refusal] @param {Job['batch']} [batch] */
  #accept(message, careful, refusal, batch) {
    if (!isObject(message)) message = {};
    const { id, method, params } = message;
    if (method === undefined && ('result' in message || 'error' in message)) return this.nested.settle(message, refusal);
    const job = new Job(this, message, careful);
    const valid = message.jsonrpc === '2.0' && typeof method === 'string' && (id === undefined || validId(id))
      && (params == null || Array.isArray(params) || isObject(params));
    if (!valid) {
      job.id = validId(id) ? id : null;
      refusal ??= new Refusal(Code.request, 'invalid request: it needs "jsonrpc":"2.0", a method, and params that are an array or an object');
    } else if (!refusal && method.startsWith('rpc.')) {
      if (id === undefined) return this.#control(method, job.params);
      if (method === 'rpc.initialize') {
        if (this.#state === 'new' && !batch && !this.#queue.some((queued) => !queued.refusal)) return void this.#initialize(job);
        refusal = new Refusal(Code.request, 'rpc.initialize must be the first request');
      }
    }
    job.refusal = refusal;
    if (batch && job.id !== undefined) {
      job.batch = batch;
      batch.size++;
    }
    this.#queue.push(job);
  }

  /** @param {string} method @param {any} params */
  #control(method, { id, bytes }) {
    const named = (/** @type {Job} */ job) => job.id === id && !job.answered;
    const job = id === undefined ? undefined : [...this.running].find(named) ?? this.#queue.find(named);
    if (method === 'rpc.cancel' && job) this.#cancel(job);
    if (method === 'rpc.credit' && job?.credit !== undefined) {
      job.credit += Number(bytes) || 0;
      job.wake?.();
    }
  }

  /** The listeners of a job's signal are that job's work. @param {Job} job */
  #cancel(job) {
    this.#runAs(job, () => job.cancel());
  }

  /** @param {Job} job @param {(job: Job) => void} work */
  #runAs(job, work) {
    if (this.guard) this.guard.run(job, work);
    else work(job);
  }

  /** @param {Job} request */
  async #initialize(request) {
    const { protocol, args = null } = request.params;
    if (!(Number.isInteger(protocol) && protocol >= 1)) {
      this.#reply(request, true, new Refusal(Code.version, 'unsupported protocol version: this worker speaks 1'));
      return this.#exit(76);
    }
    adopt(this, request.params);
    const started = await this.#start(request, args);
    if (!started) return;
    welcome(request);
    this.#state = 'ready';
    this.#pump();
  }

  /** Runs the start-up code, and tells whether it succeeded. @param {Job} request @param {unknown} args */
  async #start(request, args) {
    this.#state = 'starting';
    this.#starter = request;
    try {
      if (request.careful) settleNumbers(args, 'args', false);
      await this.options.onStart?.(args);
      return true;
    } catch (error) {
      this.#failStart(error);
      return false;
    }
  }

  /** @param {unknown} error */
  #failStart(error) {
    const refusal = new Refusal(Code.startUp, `start-up failed: ${messageOf(error)}`, errorObject(error).data);
    if (this.#starter) this.#reply(this.#starter, true, refusal);
    this.#exit(78);
  }

  /** Gives queued jobs their turn while there are slots, and stops the worker when nothing is left to do. */
  #pump() {
    let restored = false;
    while (this.#next < this.#queue.length && !this.#paused && this.running.size < this.slots) {
      const job = this.#queue[this.#next];
      if (this.#state === 'new' && !job.refusal) {
        return void this.#start(job, null).then((started) => {
          if (started) this.#state = 'ready';
          this.#pump();
        });
      }
      if (this.#state === 'starting' || this.#state === 'over') return;
      job.started = performance.now();
      if (job.started - this.#breathed > slice) {
        this.#paused = true;
        return void this.breathe().then(() => {
          this.#paused = false;
          this.#pump();
        });
      }
      this.#next++;
      if (this.#next * 2 >= this.#queue.length && (this.#next > 1024 || this.#next === this.#queue.length)) {
        this.#queue = this.#queue.slice(this.#next);
        this.#next = 0;
      }
      if (!restored && this.#state === 'ready') this.guard?.restore();
      this.#begin(job);
      restored = this.running.size === 0; // the end of a job restores too
    }
    const idle = this.running.size === 0 && this.#next === this.#queue.length;
    if (idle && (this.ended || this.#terminated) && (this.#state === 'new' || this.#state === 'ready')) void this.#shutDown();
  }

  /** @param {Job} job */
  #begin(job) {
    try {
      const admitted = this.#admit(job);
      if (!admitted) return;
    } catch (error) {
      return this.#reply(job, true, error);
    }
    this.#runAs(job, this.#call);
  }

  /** A handler that waits for nothing is answered at once, which spares a small job the cost of a promise. @param {Job} job */
  #call = (job) => {
    const { beforeJob, afterJob } = this.options;
    const { handler } = /** @type {Method} */ (job.target);
    /** @type {any} */
    let result;
    try {
      if (beforeJob || afterJob) return this.#hold(job, () => handler(job.params, job));
      result = handler(job.params, job);
      if (typeof result?.then === 'function' || isGenerator(result)) return this.#hold(job, () => result);
    } catch (error) {
      return this.#finish(job, true, error);
    }
    this.#finish(job, false, result);
  };

  /** Takes the job's ticket, binds its params and tells whether it is to run, or throws a Refusal. @param {Job} job */
  #admit(job) {
    if (job.refusal) throw job.refusal;
    if (this.#retired) throw new Refusal(Code.notStarted, 'not started: the worker is retiring');
    const method = this.methods.get(job.method);
    if (!method) throw new Refusal(Code.method, `method not found: ${job.method}`);
    if (this.capabilities.has('tickets') && (typeof job.id === 'bigint' || Number.isInteger(job.id)) && job.id > 0) {
      let ticket;
      do ticket = this.port.ticket?.(); while (ticket !== undefined && ticket < Number(job.id));
      if (ticket === undefined) throw new Refusal(Code.notStarted, 'not started');
      if (ticket > Number(job.id)) {
        warn(`the host sent ticket ${ticket} for job ${job.id}`);
        return this.#exit(76);
      }
    }
    if (job.cancelled) throw new Refusal(Code.cancelled, 'cancelled', { not_started: true });
    if (job.careful) settleNumbers(job.params, 'params', method.exact);
    if (method.params) job.params = bind(method.params, job.params);
    job.target = method;
    return true;
  }

  /** Holds a slot until the job and its hooks are done. @param {Job} job @param {() => any} run */
  #hold(job, run) {
    if (!job.answered) this.running.add(job);
    this.guard?.watch();
    job.pending = this.#await(job, run);
  }

  /** @param {Job} job @param {() => any} run */
  async #await(job, run) {
    const { beforeJob, afterJob } = this.options;
    let value, failed = false;
    try {
      if (beforeJob) await beforeJob(job);
      value = run();
      if (typeof value?.then === 'function') value = await value;
      if (isGenerator(value)) value = await drain(job, value);
      if (afterJob) value = this.#snapshot(job, value);
    } catch (error) {
      failed = true;
      value = job.cancelled && Error.isError(error) && error.name === 'AbortError' ? job.signal.reason : error;
    }
    try {
      if (afterJob) await afterJob(job, failed ? value : undefined);
    } catch (error) {
      warn('afterJob failed, so the worker retires:', error);
      job.retire();
    }
    this.#finish(job, failed, value);
    this.#pump();
  }

  /** Encodes a result that is sent later, since a hook or another job can change it meanwhile. @param {Job} job @param {unknown} value */
  #snapshot(job, value) {
    if (value instanceof Encoder || job.id === undefined) return value;
    const encoder = new Encoder(this.limits.depth, this.writer.refs && !job.batch);
    encoder.text = encoder.encode(value, 'result');
    keep(encoder.blobs);
    return encoder;
  }

  /** Ends a job that has run, unless it was abandoned. @param {Job} job @param {boolean} failed @param {unknown} value the result, or the error */
  #finish(job, failed, value) {
    if (job.answered) return;
    this.running.delete(job);
    this.guard?.restore();
    if (failed && isOutOfFiles(value)) this.retire('it has too many open files');
    this.#reply(job, failed, value);
  }

  /** @param {Job} job @param {boolean} failed @param {unknown} value the result, or the error */
  #reply(job, failed, value) {
    const { writer } = this;
    const { batch } = job;
    job.answered = true;
    this.#retired ||= job.retiring;
    if (job.id === undefined) return failed ? warn(`notification ${job.method}: ${messageOf(value)}`) : undefined;
    const id = `"id":${job.key},`;
    const meta = this.#retired ? ',"meta":{"retire":true}' : '';
    let frame;
    try {
      frame = failed ? writer.error(id, value, meta) : writer.frame(`${id}"result":`, value, meta, 'result', writer.refs && !batch);
    } catch (error) {
      frame = writer.error(id, error, meta);
    }
    if (!batch) return writer.send(frame);
    batch.lines.push(frame.line);
    if (batch.lines.length === batch.size) writer.send({ line: `[${batch.lines.join()}]` });
  }

  async #shutDown() {
    const started = this.#state === 'ready';
    this.#state = 'over';
    try {
      if (started) await this.options.onShutdown?.();
    } catch (error) {
      warn('onShutdown failed:', error);
      return this.#exit(70);
    }
    this.#exit(this.#status);
  }

  /** @param {number} status @returns {undefined} */
  #exit(status) {
    this.#state = 'over';
    this.port.exit(status);
  }
}
