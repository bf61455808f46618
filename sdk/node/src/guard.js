import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { syncBuiltinESMExports } from 'node:module';
import { setInterval, clearInterval } from 'node:timers';
import { noteWrites, readsFor } from './connections.js';
import { Code, Refusal, errorObject, messageOf } from './errors.js';
import { warn } from './log.js';
import { ProcessState } from './state.js';
import { StuckJobs } from './stuck.js';

/** @typedef {import('./job.js').Job} Job */

/**
 * Makes the coming exit prompt. After the exit listeners Node waits for its thread pool, for ever if that reads a pipe.
 * Only replacing the program ends those threads and keeps the status.
 */
function skipThreadPool() {
  const internals = /** @type {any} */ (process);
  const { reallyExit } = internals;
  internals.reallyExit = (/** @type {number} */ status) => {
    try {
      process.execve?.(process.execPath, [process.execPath, '-e', `process.exit(${status})`], { ...process.env, NODE_OPTIONS: '' });
    } finally {
      reallyExit(status); // the permission model can forbid that
    }
  };
}

/** Keeps what a job does to the process from harming other jobs, and blames each error on the job whose work raised it. */
export class Guard {
  /** The job that started the work at hand. @type {AsyncLocalStorage<Job>} */
  #owner = new AsyncLocalStorage();
  /** Where each job's context starts, so that it gets no store that an earlier job entered. */
  #root = new AsyncResource('wproto');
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
    const { exit } = process;
    process.exit = (...status) => {
      this.#spareOthers(status[0]);
      skipThreadPool();
      return exit.apply(process, status);
    };
    this.#undoLateCalls('chdir', process.cwd);
    this.#undoLateCalls('umask', process.umask);
    syncBuiltinESMExports();
    noteWrites(() => this.#owner.getStore());
    for (const stream of [process.stdout, process.stderr]) {
      stream.on('error', (error) => session.retire(`stdout or stderr failed: ${messageOf(error)}`));
      // Node makes the stream look open again afterwards, but it never finishes a second time.
      stream.on('finish', () => session.retire('a job ended stdout or stderr'));
    }
  }

  /** Calls a function for a job, which then owns all the work that follows from it. @param {Job} job @param {(job: Job) => void} work */
  run(job, work) {
    this.#root.runInAsyncScope(this.#enter, this, job, work);
  }

  /** @param {Job} job @param {(job: Job) => void} work */
  #enter(job, work) {
    this.#owner.enterWith(job);
    work(job);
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

  /**
   * Undoes a setting that an ended job's work makes, before a running job goes on.
   * @param {'chdir' | 'umask'} name @param {() => string | number} read
   */
  #undoLateCalls(name, read) {
    const set = /** @type {(value: any) => any} */ (process[name]);
    let due = false;
    process[name] = (/** @type {any} */ value = undefined) => {
      if (due || !this.#owner.getStore()?.answered || value === undefined) return set(value);
      const before = read();
      due = true;
      queueMicrotask(() => {
        due = false;
        set(before);
      });
      return set(value);
    };
  }

  /**
   * Crashes the job whose answer was lost to an error: of those that used the connection, the one that alone stays unfinished
   * when no timer or request is left that could wake it.
   * @param {Job[]} users @param {unknown} error
   */
  #blameLast(users, error) {
    let wasStuck = false;
    const timer = setInterval(() => {
      const waiting = users.filter((job) => !job.answered);
      const stuck = waiting.length === 1 && !process.getActiveResourcesInfo().some((type) => /Timeout|Immediate|Req/.test(type));
      if (waiting.length === 0) clearInterval(timer);
      if (stuck && wasStuck) this.#session.abandon(waiting[0], error);
      wasStuck = stuck;
    }, 500).unref();
  }

  /** @param {unknown} error */
  #uncaught(error) {
    const job = this.#owner.getStore();
    const users = [...this.#session.running].filter((running) => running === job || readsFor(running));
    if (users.some((user) => user !== job)) {
      warn('uncaught error in a listener of a connection that jobs share:', error);
      this.#session.strayError(error);
      return this.#blameLast(users, error);
    }
    if (job && !job.answered) {
      warn(`uncaught error in a job of ${job.method}:`, error);
      return this.#session.abandon(job, error);
    }
    warn(job ? `uncaught error in work that a job of ${job.method} left behind:` : 'uncaught error outside any job:', error);
    this.#stray = error;
    this.#session.strayError(error);
  }

  /** Turns a job's exit into an error, if other jobs would end with it. @param {unknown} status */
  #spareOthers(status) {
    const job = this.#owner.getStore();
    if (!job || this.#session.running.values().every((running) => running === job)) return;
    const error = new Error(`process.exit(${status ?? ''}) was called`);
    if (job.answered) this.#session.retire(`work that a job of ${job.method} left behind called process.exit`);
    else this.#session.abandon(job, error);
    throw error;
  }

  #neverSettles() {
    const message = 'a handler or a hook waits for a promise that can never settle';
    if (this.#stray === undefined) return new Refusal(Code.crashed, message);
    return new Refusal(Code.crashed, `${message}, after an uncaught error: ${messageOf(this.#stray)}`, errorObject(this.#stray).data);
  }
}
