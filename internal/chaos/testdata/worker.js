// The Node worker of the chaos test. worker/main.go describes its methods.
import { openSync, writeSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { Worker } from 'wproto';

const worker = new Worker({ concurrency: 4 });
const ledger = openSync('ledger', 'a');
const token = Math.floor(Math.random() * 2 ** 40);

const record = (job, id, pid) => writeSync(ledger, `\n${id} ${job.attempt} ${pid} ${pid} ${token} `);

function begin(job, id) {
  record(job, id, process.pid);
  return [id, job.attempt, process.pid];
}

const method = (name, params, handler) => worker.handle(name, { params: { id: 'integer', ...params } }, handler);

method('run', { act: 'string', n: 'integer' }, async ({ id, act, n }, job) => {
  const at = begin(job, id);
  if (job.attempt >= 3) return at;
  if (act === 'fail') throw new Error(`job ${id} failed`);
  if (act === 'exit') process.exit(3);
  if (act === 'hang') await setTimeout(600_000);
  if (act === 'linger') {
    await setTimeout(n);
    record(job, id, 0);
    return at;
  }
  if (act === 'flood') {
    const replies = Array.from({ length: 2000 }, (_, i) => `{"jsonrpc":"2.0","id":${i},"result":[-1,-1]}\n`);
    const noise = replies.join('') + 'x'.repeat(200_000);
    process.stdout.write(noise);
    process.stderr.write(noise);
  }
  if (act === 'print') {
    process.stdout.write(`out ${id}\n`.repeat(n));
    process.stderr.write(`err ${id}\n`.repeat(n));
    return at;
  }
  if (n > 0) await setTimeout(n, null, { signal: job.signal });
  return at;
});

method('mirror', { data: 'blob' }, ({ id, data }, job) => ({ at: begin(job, id), data }));

method('stream', { count: 'integer', data: 'blob' }, function* ({ id, count, data }, job) {
  begin(job, id);
  for (let index = 0; index < count; index++) yield { id, index, data };
});

method('nest', { act: 'string', n: 'integer', calls: 'array' }, async ({ id, act, n, calls }, job) => {
  const at = begin(job, id);
  const outcomes = calls.map((call) => job.call(call.method, call.params, { pool: call.pool || undefined }).then(
    (result) => ({ result }),
    (error) => ({ error: { ...error.data, code: error.code, message: error.message } }),
  ));
  if (act === '') {
    const children = await Promise.all(outcomes);
    job.signal.throwIfAborted();
    return { at, children };
  }
  await setTimeout(n, null, { signal: job.signal });
  if (act === 'exit') process.exit(3);
  return { at };
});

worker.run();
