import { JobFailed } from './errors.js';
import { settleNumbers, stringify } from './json.js';
import { Reader, defaultLimits } from './reader.js';
import { Session } from './session.js';
import { Writer } from './writer.js';

/**
 * Plays the host for one job, in memory.
 * @param {Map<string, import('./session.js').Method>} methods @param {import('./types.js').WorkerOptions} options
 * @param {string} method @param {unknown} params @param {import('./types.js').TestOptions} test
 */
export async function callLocally(methods, options, method, params, { args, meta = {}, signal, onProgress, onLog }) {
  /** @type {any[]} */
  const messages = [];
  const reader = new Reader(defaultLimits, (message) => {
    if (message.method === 'rpc.progress') onProgress?.(message.params);
    else if (message.method === 'rpc.log') onLog?.(message.params);
    else messages.push(message);
  });
  const status = await new Promise((exit) => {
    const session = new Session(methods, options, { write: (data) => reader.push(Buffer.from(data)), exit });
    const host = new Writer(defaultLimits, (data) => session.push(Buffer.from(data)));
    host.refs = true;
    const job = host.frame(`"id":2,"method":${stringify(method)},"meta":${stringify(meta)},"params":`, params, '', 'params');
    const hello = { protocol: 1, capabilities: ['blobs', 'progress', 'log'], log_level: 'trace', args };
    host.send(host.frame('"id":1,"method":"rpc.initialize","params":', hello, '', 'params'));
    host.send(job);
    const cancel = () => host.send(host.frame('"method":"rpc.cancel","params":', { id: 2 }, '', 'params'));
    if (signal?.aborted) cancel();
    // Deferred, since a handler can abort from inside the session's turn.
    signal?.addEventListener('abort', () => queueMicrotask(cancel), { once: true });
    session.end();
  });
  const { result, error } = messages.at(-1);
  if (error) throw new JobFailed(error);
  if (status !== 0) throw new Error('onShutdown failed');
  return settleNumbers(result, 'result', methods.get(method)?.exact ?? false);
}
