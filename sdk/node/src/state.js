import { syncBuiltinESMExports } from 'node:module';
import { messageOf } from './errors.js';

/** Returns the working directory, which Node caches, or nothing if that is gone. */
function directory() {
  try {
    return process.cwd();
  } catch {
    return undefined;
  }
}

/** What the process is like between jobs. Finding that nothing has changed takes no system call. */
export class ProcessState {
  #directory = directory();
  #stdout = process.stdout;
  #stderr = process.stderr;
  #writeOut = process.stdout.write;
  #writeErr = process.stderr.write;
  #setUmask = process.umask;
  /** What the umask was, once a job has set it. @type {number | undefined} */
  #umask;

  constructor() {
    // Reading the umask takes two system calls, so setting it is noted.
    process.umask = (/** @type {any} */ mask = undefined) => {
      const before = this.#setUmask(mask);
      if (mask !== undefined) this.#umask ??= before;
      return before;
    };
    syncBuiltinESMExports();
  }

  /**
   * Undoes what jobs have changed. Returns why the worker has to retire, if it cannot.
   * @param {boolean} busy whether a job is running, which may depend on the change
   * @returns {string | undefined}
   */
  restore(busy) {
    const stdout = this.#stdout, stderr = this.#stderr;
    while (stdout.writableCorked) stdout.uncork();
    while (stderr.writableCorked) stderr.uncork();
    if (stdout.writableEnded || stderr.writableEnded) return 'a job ended stdout or stderr';
    const change = this.#change();
    if (!change) return undefined;
    if (busy) return `a job changed ${change} while jobs shared the process`;
    try {
      stdout.write = this.#writeOut;
      stderr.write = this.#writeErr;
      if (this.#umask !== undefined) this.#setUmask(this.#umask);
      this.#umask = undefined;
      if (this.#directory !== undefined) process.chdir(this.#directory);
      return undefined;
    } catch (error) {
      return `a job changed ${change}, which cannot be undone: ${messageOf(error)}`;
    }
  }

  #change() {
    if (this.#directory !== undefined && directory() !== this.#directory) return 'the working directory';
    if (this.#stdout.write !== this.#writeOut || this.#stderr.write !== this.#writeErr) return 'the write method of stdout or stderr';
    if (this.#umask === undefined) return undefined;
    if (this.#setUmask() !== this.#umask) return 'the umask';
    this.#umask = undefined;
    return undefined;
  }
}
