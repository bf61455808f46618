import { Encoder } from './encoder.js';
import { Code, JobFailed, Refusal } from './errors.js';
import { settleNumbers, stringify } from './json.js';

/** The jobs that running jobs have started. */
export class Nested {
  #last = 0;
  /** @type {Map<number, PromiseWithResolvers<unknown>>} */
  #waiting = new Map();
  /** The ids that each job waits for. @type {WeakMap<object, Set<number>>} */
  #byJob = new WeakMap();

  /** @param {import('./job.js').Job} job @param {string} method @param {unknown} params @param {object} [options] */
  async call(job, method, params, options) {
    const { capabilities, writer, ended, methods } = job.session;
    if (!capabilities.has('nested')) throw new Error('this host does not run nested jobs');
    if (ended || job.answered || job.id === undefined) throw new Error('a nested job needs a running job and an open wire');
    job.signal.throwIfAborted();
    const id = ++this.#last;
    const meta = new Encoder(writer.limits.depth, false).encode({ ...options, parent: job.id }, 'options');
    writer.send(writer.frame(`"id":${id},"method":${stringify(method)},"params":`, params ?? [], `,"meta":${meta}`, 'params'));
    const ids = this.#idsOf(job).add(id);
    const reply = Promise.withResolvers();
    this.#waiting.set(id, reply);
    try {
      return settleNumbers(await reply.promise, 'result', methods.get(job.method)?.exact ?? false);
    } catch (error) {
      // The fault is not in this job's params.
      throw error instanceof Refusal && error.code === Code.params ? new RangeError(`nested job ${method}: ${error.message}`) : error;
    } finally {
      this.#waiting.delete(id);
      ids.delete(id);
    }
  }

  /** @param {import('./job.js').Job} job */
  #idsOf(job) {
    const ids = this.#byJob.get(job) ?? new Set();
    if (!this.#byJob.has(job)) {
      this.#byJob.set(job, ids);
      job.signal.addEventListener('abort', () => ids.forEach((id) => this.#waiting.get(id)?.reject(job.signal.reason)));
    }
    return ids;
  }

  /** @param {any} reply @param {Error} [refusal] why it could not be read */
  settle(reply, refusal) {
    const waiting = this.#waiting.get(reply.id);
    if (refusal) waiting?.reject(new Error(refusal.message));
    else if (reply.error) waiting?.reject(new JobFailed(reply.error));
    else waiting?.resolve(reply.result);
  }

  end() {
    for (const { reject } of this.#waiting.values()) reject(new Error('the input ended before the nested job did'));
  }
}
