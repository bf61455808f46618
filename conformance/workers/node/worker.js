// The test worker for the Node SDK. Its argument, if any, is its concurrency.
import { execFileSync } from 'node:child_process';
import { appendFileSync, fstatSync } from 'node:fs';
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
  return { nan: NaN, infinity: Infinity, buried: { rows: [{ price: NaN }] }, utf8: '\ud800' }[kind];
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
method('inherited', {}, () => [3, 4, 5, 6].filter((fd) => {
  const [inode] = execFileSync('sh', ['-c', `ls -Ldi /dev/fd/${fd} 2>/dev/null || :`], { encoding: 'utf8' }).match(/\d+/) ?? [];
  return inode !== undefined && inode === `${fstatSync(fd, { bigint: true }).ino}`;
}));
method('quit', {}, () => {
  setInterval(() => {}, 1000);
  process.exit();
});
method('chdir', { path: 'string' }, ({ path }) => process.chdir(path));
method('cwd', {}, () => process.cwd());
method('close_streams', {}, () => {
  process.stdout.end();
  process.stderr.end();
});
method('leave', { ms: 'number' }, ({ ms }) => {
  setTimeout(ms).then(() => { throw new Error('left behind'); });
});
method('reuse', { count: 'integer' }, function* ({ count }) {
  const buffer = Buffer.alloc(3);
  for (let i = 0; i < count; i++) yield buffer.fill(i);
});
const nested = (depth) => (depth ? JSON.parse('['.repeat(depth) + ']'.repeat(depth)) : NaN);
method('nest_item', { depth: 'integer' }, function* ({ depth }) {
  yield nested(depth);
});
method('nest_log', { depth: 'integer' }, ({ depth }, job) => {
  job.log('error', 'nested', { value: nested(depth) });
});
method('nest_error', { depth: 'integer' }, ({ depth }) => {
  throw new JobError('nested', { details: nested(depth) });
});
worker.run();
