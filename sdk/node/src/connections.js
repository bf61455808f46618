// Which jobs wait for an answer on which connection. Node itself credits all of a connection's events to whoever opened it.
import { executionAsyncResource } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
import { Socket } from 'node:net';

/** @typedef {import('./job.js').Job} Job */

/** The socket that each job last wrote to. @type {WeakMap<Job, Socket>} */
const written = new WeakMap();
/** A child's stdout, by its stdin. */
const outputs = new WeakMap();

/** @param {() => Job | undefined} current */
export function noteWrites(current) {
  const { write } = Socket.prototype;
  Socket.prototype.write = function (/** @type {any[]} */ ...args) {
    const job = current();
    if (job && this !== process.stdout && this !== process.stderr) written.set(job, this);
    return Reflect.apply(write, this, args);
  };
  subscribe('child_process', (/** @type {any} */ { process: child }) => {
    child.once('spawn', () => child.stdin && outputs.set(child.stdin, child.stdout));
  });
}

/** Tells whether the callback at hand reads from the connection that the job last wrote to. @param {Job} job */
export function readsFor(job) {
  const socket = written.get(job);
  return socket !== undefined && (outputs.get(socket) ?? socket)._handle === executionAsyncResource();
}
