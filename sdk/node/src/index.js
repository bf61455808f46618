import { callLocally } from './local.js';
import { declare } from './params.js';
import { serve } from './process.js';

export { JobError, JobFailed } from './errors.js';
export { Float } from './json.js';

/** @typedef {import('./types.js').Handler} Handler */

export class Worker {
  /** @type {Map<string, import('./session.js').Method>} */
  #methods = new Map();
  #options;

  /** @param {import('./types.js').WorkerOptions} [options] */
  constructor(options = {}) {
    const { concurrency = 1 } = options;
    if (!Number.isInteger(concurrency) || concurrency < 1) throw new RangeError(`concurrency must be a positive integer, not ${concurrency}`);
    this.#options = options;
  }

  /** @param {string} name @param {import('./types.js').MethodOptions | Handler} options @param {Handler} [handler] */
  handle(name, options, handler) {
    if (typeof options === 'function') [options, handler] = [{}, options];
    if (typeof handler !== 'function') throw new TypeError(`method ${name} needs a handler function`);
    if (name.startsWith('rpc.')) throw new TypeError(`method ${name}: names that begin with "rpc." belong to the protocol`);
    if (this.#methods.has(name)) throw new TypeError(`method ${name} already has a handler`);
    const { doc, params, exact = false } = options;
    this.#methods.set(name, { handler, doc, params: params && declare(params), exact });
    return this;
  }

  run() {
    serve(this.#methods, this.#options);
  }

  /** @param {string} method @param {unknown} [params] @param {import('./types.js').TestOptions} [options] */
  call(method, params = {}, options = {}) {
    return callLocally(this.#methods, this.#options, method, params, options);
  }
}
