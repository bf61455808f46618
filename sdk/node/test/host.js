// Runs untidy.js under a real host: the wproto that `make build` leaves in bin/.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempDisposableSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const binary = join(import.meta.dirname, '../../../bin/wproto');
const workerFile = join(import.meta.dirname, 'untidy.js');

/** Gives a worker its jobs in one write, which a host does not promise, and returns its replies and exit status. */
export function runTogether(slots, methods) {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'wproto-node-'));
  const input = methods.map((method, id) => `${JSON.stringify({ jsonrpc: '2.0', id, method })}\n`).join('');
  const { status, stdout } = spawnSync(process.execPath, [workerFile, `${slots}`], { input, cwd: directory.path, encoding: 'utf8' });
  return { status, replies: stdout.split('\n').filter(Boolean).map((line) => JSON.parse(line)) };
}

/** A pool of one worker, in a directory of its own. */
export class Host {
  directory = realpathSync(mkdtempSync(join(tmpdir(), 'wproto-node-')));
  /** What the host and its workers have logged; complete once close has returned. */
  log = '';
  #process;
  #closed;
  #waiting = new Map();

  constructor(slots, { flags = [], shell = '' } = {}) {
    const worker = ['sh', '-c', `${shell}\nexec "$@"`, 'sh', process.execPath, workerFile, `${slots}`, ...flags];
    this.#process = spawn(binary, ['serve', '-j', '1', '--', ...worker], { cwd: this.directory });
    this.#closed = once(this.#process, 'close');
    this.#process.stderr.on('data', (chunk) => { this.log += chunk; });
    createInterface(this.#process.stdout).on('line', (line) => {
      const reply = line ? JSON.parse(line) : {};
      this.#waiting.get(reply.id)?.(reply);
    });
  }

  /** Returns the job's reply. */
  send(method, ...params) {
    const { promise, resolve } = Promise.withResolvers();
    const id = this.#waiting.size + 1;
    this.#waiting.set(id, resolve);
    this.#process.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    return Promise.race([promise, this.#closed.then(() => { throw new Error(`the host ended: ${this.log}`); })]);
  }

  /** Returns the job's result, and throws if it has none. */
  async call(method, ...params) {
    const { result, error } = await this.send(method, ...params);
    if (error) throw new Error(`${method} failed: ${JSON.stringify(error)}`);
    return result;
  }

  /** Lets the jobs of the method "wait" end. */
  release() {
    writeFileSync(join(this.directory, 'released'), '');
  }

  async close() {
    this.release();
    this.#process.stdin.end();
    await this.#closed;
  }

  async [Symbol.asyncDispose]() {
    await this.close();
    rmSync(this.directory, { recursive: true });
  }
}
