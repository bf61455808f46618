import { performance } from 'node:perf_hooks';
import { setTimeout } from 'node:timers';
import { setImmediate } from 'node:timers/promises';

/** How long a job waits before it is looked at, and the shortest time between looks, in milliseconds. */
const interval = 1000;

/** The time between looks is at least this many times what the last one took. */
const spacing = 200;

/** @returns {() => void} a function that collects all garbage */
function collector() {
  if (globalThis.gc) return globalThis.gc;
  // Loaded here, since most workers never need them.
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  const { runInNewContext } = process.getBuiltinModule('node:vm');
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc');
  setFlagsFromString('--no-expose-gc');
  return gc;
}

/**
 * Finds jobs whose promise can never settle. The proof is that the garbage collector has taken it: then no timer, socket
 * or listener leads to it. An empty event loop would prove nothing, nor happen in a worker that holds a connection.
 */
export class StuckJobs {
  #watching = false;
  #wait = interval;
  /** @type {(() => void) | undefined} */
  #collect;
  #running;
  #found;

  /** @param {Set<import('./job.js').Job>} running @param {(job: import('./job.js').Job) => void} found */
  constructor(running, found) {
    this.#running = running;
    this.#found = found;
  }

  /** Is called when a job begins to wait. The looks go on for as long as one does. */
  watch() {
    if (this.#watching) return;
    this.#watching = true;
    setTimeout(() => this.#look(), this.#wait).unref();
  }

  async #look() {
    const old = [...this.#running].filter((job) => performance.now() - job.started > interval / 2);
    if (old.length > 0) {
      for (const job of old) if (job.pending instanceof Promise) job.pending = new WeakRef(job.pending);
      await setImmediate(); // a new WeakRef holds its target for the rest of the turn
      this.#collect ??= collector();
      const began = performance.now();
      this.#collect();
      this.#wait = Math.max(interval, (performance.now() - began) * spacing);
      for (const job of old) if (!job.answered && job.pending instanceof WeakRef && !job.pending.deref()) this.#found(job);
    }
    this.#watching = false;
    if (this.#running.size > 0) this.watch();
  }
}
