// The test worker for the Node SDK. Its argument, if any, is its concurrency.
import { appendFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { JobError, Worker } from 'wproto';

let args = null;
const worker = new Worker({
  concurrency: Number(process.argv[2] ?? 1),
  onStart(given) {
    args = given;
    if (args?.fail) throw new Error(args.fail);
  },
  onShutdown() {
    if (args?.shutdown_file) appendFileSync(args.shutdown_file, 'shutdown\n');
  },
});
const method = (name, params, handler) => worker.handle(name, { params }, handler);
const sleep = (ms, { signal }) => setTimeout(ms, null, { signal });

worker.handle('echo', { params: { value: 'any' }, exact: true }, ({ value }) => value);
method('subtract', { minuend: 'bigint', subtrahend: 'bigint' }, ({ minuend, subtrahend }) => minuend - subtrahend);
method('fail', { message: 'string', code: 'integer?', permanent: 'boolean?' }, ({ message, code, permanent }) => {
  throw new JobError(message, { code, permanent, cause: new Error('root cause') });
});
method('unencodable', { kind: 'string' }, ({ kind }) => {
  if (kind === 'error') throw new Error('half a pair: \ud800');
  return kind === 'nan' ? NaN : '\ud800';
});
method('repeat', { text: 'string', count: 'integer' }, ({ text, count }) => text.repeat(count));
method('nest', { depth: 'integer' }, ({ depth }) => JSON.parse('['.repeat(depth) + ']'.repeat(depth)));
method('print', { stdout: 'string?', stderr: 'string?', count: 'integer?' }, ({ stdout = '', stderr = '', count = 1 }) => {
  for (let i = 0; i < count; i++) {
    process.stdout.write(stdout);
    process.stderr.write(stderr);
  }
  return 'printed';
});
method('sleep', { ms: 'number' }, ({ ms }, job) => sleep(ms, job));
method('block', { ms: 'number' }, ({ ms }) => setTimeout(ms));
method('record', { path: 'string', line: 'string', ms: 'number?' }, async ({ path, line, ms }, job) => {
  appendFileSync(path, `${line}\n`);
  if (ms) await sleep(ms, job);
  return line;
});
method('exit', { code: 'integer' }, ({ code }) => process.exit(code));
method('pid', {}, () => process.pid);
method('args', {}, () => args);
method('context', {}, (_, { timeLeft, attempt, name, tag, traceparent }) => ({ timeout: timeLeft, attempt, name, tag, traceparent }));
method('spoil', {}, (_, job) => {
  job.retire();
  return 'spoiled';
});
method('count', { to: 'integer', fail: 'boolean?', pad: 'integer?' }, async function* ({ to, fail, pad }) {
  for (let i = 0; i !== to; i++) yield pad ? 'x'.repeat(pad) : i;
  if (fail) throw new Error('failed after the last item');
});
method('items', { values: 'array' }, function* ({ values }) {
  for (const value of values) yield value === 'nan' ? NaN : value === 'blob' ? Buffer.of(0, 255) : value;
});
method('progress', { steps: 'integer' }, ({ steps }, job) => {
  for (let step = 1; step <= steps; step++) job.progress(step, steps, `step ${step}`);
});
method('log', { level: 'string', message: 'string', fields: 'object?', count: 'integer?' }, ({ level, message, fields, count = 1 }, job) => {
  for (let i = 0; i < count; i++) job.log(level, message, fields);
});
method('write', { stdout: 'blob', stderr: 'blob' }, ({ stdout, stderr }) => {
  process.stdout.write(stdout);
  process.stderr.write(stderr);
});
method('reverse', { data: 'blob' }, ({ data }) => data.reverse());
method('mirror', { data: 'blob' }, ({ data }) => data);
method('blobs', { parts: 'blob[]' }, ({ parts }) => ({ sizes: parts.map((part) => part.length), parts }));
method('bytes', { size: 'integer' }, ({ size }) => Buffer.alloc(size).map((_, i) => i % 251));
method('delegate', { method: 'string', params: 'any?', pool: 'string?', copies: 'integer?' }, async ({ method, params, pool, copies = 1 }, job) => {
  const results = await Promise.all(Array.from({ length: copies }, () => job.call(method, params, { pool: pool || undefined })));
  return results.at(-1);
});
worker.run();
