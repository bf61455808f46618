import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { Float, JobError, Worker } from '../src/index.js';

const call = (handler, params, options) => new Worker().handle('m', handler).call('m', params, options);

test('CommonJS code can require the package', () => {
  const require = createRequire(new URL('../../../worker.cjs', import.meta.url));
  assert.equal(require('wproto').Worker, Worker);
});

test('values survive the trip', async () => {
  const values = [2n ** 63n - 1n, 1e300, 0.5, '1.0 "12345678901234567890" \\ud800', Buffer.of(0, 255), JSON.parse('{"__proto__":[1]}')];
  assert.deepEqual(await call((params) => params, values), values);
});

test('numbers keep their value and place, and the result is left as it was', async () => {
  const make = () => ({
    b: [999_999_999, 1_000_000_000, -1_000_000_001, 2n ** 53n, -(2n ** 63n), Number.MAX_SAFE_INTEGER, 1e21, -2.5e-7],
    'a\\': { 2: 2n ** 60n, 1: 2n ** 61n, text: '\\" 1000000000 🌍' },
    ['__proto__']: 2n ** 62n,
  });
  const result = make();
  assert.deepEqual(await call((params) => params, make()), make());
  assert.deepEqual(await call(() => result), make());
  assert.deepEqual(result, make());
  assert.deepEqual(await call(function* () { yield* result.b; }), result.b);
});

test('undefined and toJSON work as in JSON.stringify', async () => {
  const value = [undefined, new Date(0), { gone: undefined, none: { toJSON() {} } }, Object.create({ inherited: NaN })];
  assert.deepEqual(await call(() => value), JSON.parse(JSON.stringify(value)));
  assert.equal(await call(() => {}), null);
});

test('long text beyond ASCII survives the trip', async () => {
  const text = '\ufeffGrüße, 世界 🌍\u2028'.repeat(1000);
  assert.equal(await call(([given]) => given, [text]), text);
});

test('1.0 is a number, unless the method is exact', async () => {
  const worker = new Worker().handle('plain', ([n]) => n === 1).handle('exact', { exact: true }, ([n]) => n instanceof Float);
  assert.equal(await worker.call('plain', [new Float(1)]), true);
  assert.equal(await worker.call('exact', [new Float(1)]), true);
});

test('a value that would change is refused', async () => {
  await assert.rejects(call(() => new Map([[1, 2]])), { code: -32044, message: /Map/ });
  for (const value of [{ '\ud800': 1 }, [new Float(NaN)], { run() {} }]) await assert.rejects(call(() => value), { code: -32044 });
  await assert.rejects(call(() => 1, [2n ** 64n]), { code: -32602 });
});

test('declared params are checked', async () => {
  const worker = new Worker().handle('m', { params: { a: 'integer', b: 'string?' } }, (params) => params);
  assert.deepEqual(await worker.call('m', [1]), { a: 1 });
  await assert.rejects(worker.call('m', { a: 1, c: 2 }), { code: -32602, data: { param: 'c' } });
});

test('the hooks surround a generator, also when it fails', async () => {
  const seen = [];
  const worker = new Worker({
    onStart: (args) => seen.push(args),
    beforeJob: (job) => seen.push(job.method),
    afterJob: (_, error) => seen.push(error.message),
    onShutdown: () => seen.push('shutdown'),
  }).handle('m', async function* () {
    yield seen.push('item');
    throw new JobError('no', { code: 7 });
  });
  await assert.rejects(worker.call('m', {}, { args: 'args' }), { code: 7 });
  assert.deepEqual(seen, ['args', 'm', 'item', 'no', 'shutdown']);
});

test('the signal stops a handler', async () => {
  const controller = new AbortController();
  const handler = (_, job) => {
    job.progress(1);
    return setTimeout(600_000, null, { signal: job.signal });
  };
  await assert.rejects(call(handler, {}, { signal: controller.signal, onProgress: () => controller.abort() }), { code: -32052 });
});

for (const [name, body, message] of [
  ['an uncaught error', 'setImmediate(() => { throw new Error("stray"); })', /stray/],
  ['a promise that cannot settle', '', /never settle/],
]) {
  test(`${name} crashes the job`, () => {
    const script = `import { Worker } from '${new URL('../src/index.js', import.meta.url)}';
      new Worker().handle('m', () => new Promise(() => { ${body} })).run();`;
    const input = '{"jsonrpc":"2.0","id":1,"method":"m"}\n';
    const { status, stdout } = spawnSync(process.execPath, ['--input-type=module', '-e', script], { input, encoding: 'utf8' });
    const { error, meta } = JSON.parse(stdout);
    assert.deepEqual([status, error.code, meta], [70, -32050, { retire: true }]);
    assert.match(error.message, message);
  });
}
