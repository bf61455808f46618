import { AsyncLocalStorage } from 'node:async_hooks';
import { Code, Refusal, errorObject, messageOf } from './errors.js';
import { warn } from './log.js';
import { ProcessState } from './state.js';
import { StuckJobs } from './stuck.js';

/** @typedef {import('./job.js').Job} Job */

/** Keeps what a job does to the process from harming other jobs, and blames each error on the job whose work raised it. */
export class Guard {
  /** The job that started the work at hand. @type {AsyncLocalStorage<Job>} */
  #owner = new AsyncLocalStorage();
  /** @type {ProcessState | undefined} */
  #state;
  /** The last uncaught error that no running job owned. @type {unknown} */
  #stray;
  #listenerRemoved = false;
  #session;
  #stuck;
  /** @type {Record<string, (...args: any[]) => void>} */
  #listeners = {
    SIGTERM: () => this.#session.terminate(),
    uncaughtException: (error) => this.#uncaught(error),
    beforeExit: () => this.#session.crash(this.#neverSettles()),
    exit: (status) => this.#exiting(status),
    removeListener: (event, listener) => {
      if (this.#listeners[event] !== listener) return;
      this.#listenerRemoved = true;
      queueMicrotask(() => this.#listen());
    },
  };

  /** @param {import('./session.js').Session} session */
  constructor(session) {
    this.#session = session;
    this.#stuck = new StuckJobs(session.running, (job) => session.abandon(job, this.#neverSettles()));
    this.#listen();
    for (const stream of [process.stdout, process.stderr]) {
      stream.on('error', (error) => session.retire(`stdout or stderr failed: ${messageOf(error)}`));
    }
  }

  /** Calls a function that starts a job, which then owns all the work that follows from it. @param {Job} job @param {(job: Job) => void} start */
  run(job, start) {
    this.#owner.run(job, start, job);
  }

  /** Is called when a job begins to wait. */
  watch() {
    this.#stuck.watch();
  }

  /** Puts the process back as it was at the first call, or retires the worker. */
  restore() {
    if (this.#listenerRemoved) this.#listen();
    this.#state ??= new ProcessState();
    const reason = this.#state.restore(this.#session.running.size > 0);
    if (reason) this.#session.retire(reason);
  }

  #listen() {
    this.#listenerRemoved = false;
    const events = /** @type {NodeJS.EventEmitter} */ (process);
    for (const [event, listener] of Object.entries(this.#listeners)) {
      if (!events.listeners(event).includes(listener)) events.on(event, listener);
    }
    // Node catches signals by a listener for this event.
    if (events.listenerCount('newListener') === 0) this.#session.retire("a job removed Node's own listeners from process");
  }

  /** @param {unknown} error */
  #uncaught(error) {
    const job = this.#owner.getStore();
    if (job && !job.answered) {
      warn(`uncaught error in a job of ${job.method}:`, error);
      return this.#session.abandon(job, error);
    }
    warn(job ? `uncaught error in work that a job of ${job.method} left behind:` : 'uncaught error outside any job:', error);
    this.#stray = error;
    this.#session.spoil(error);
  }

  #neverSettles() {
    const message = 'a handler or a hook waits for a promise that can never settle';
    if (this.#stray === undefined) return new Refusal(Code.crashed, message);
    return new Refusal(Code.crashed, `${message}, after an uncaught error: ${messageOf(this.#stray)}`, errorObject(this.#stray).data);
  }

  /** Node does not end until its thread pool is idle, which is never if that reads a pipe. So the jobs are answered first. @param {number} status */
  #exiting(status) {
    const caller = this.#owner.getStore();
    const jobs = new Set(caller && !caller.answered ? [caller, ...this.#session.running] : this.#session.running);
    if (jobs.size === 0 || !process.getActiveResourcesInfo().some((name) => /^(FS|Get\w+Info)Req/.test(name))) return;
    const refusal = new Refusal(Code.crashed, `process.exit(${status}) was called`, { pid: process.pid, exit_code: status });
    for (const job of jobs) this.#session.answerCrashed(job, refusal);
  }
}
