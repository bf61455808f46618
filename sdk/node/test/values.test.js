import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runInNewContext } from 'node:vm';
import { JobError, Worker } from '../src/index.js';

const call = (handler, params, options) => new Worker(options).handle('m', handler).call('m', params);
const failure = (handler) => call(handler).then(() => assert.fail('the job completed'), (error) => error);
const wide = (more) => ({ ...Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`k${i}`, i])), ...more });

class Money {
  #cents = 1999;
  currency = 'EUR';
  get cents() { return this.#cents; }
}

class Row {
  #dirty = false;
  id = 1;
  static isDirty(row) { return row.#dirty; }
}

const balances = new WeakMap();
class Account {
  constructor() { balances.set(this, 1); }
  get balance() { return balances.get(this); }
}

test('a handler that returns what JSON would change fails, naming the place and the type', async () => {
  const circle = {};
  circle.self = circle;
  for (const [value, what] of [
    [new TypeError('disk full'), ' is a TypeError (disk full)'],
    [runInNewContext('Object.assign(new Error("far"), { code: 1 })'), ' is an Error (far)'],
    [new Money(), ' is a Money with private fields'],
    [new Row(), ' is a Row with private fields'],
    [new (class Order extends Row {})(), ' is an Order with private fields'],
    [new Account(), ' is an Account with no enumerable property'],
    [/a/, ' is a RegExp'],
    [Promise.resolve(1), ' is a Promise'],
    [new Set([1]), ' is a Set'],
    [new Map().keys(), ' is a Map Iterator'],
    [Float32Array.of(1), ' is a Float32Array'],
    [new ArrayBuffer(1), ' is an ArrayBuffer'],
    [new DataView(new ArrayBuffer(1)), ' is a DataView'],
    [new Date(NaN), ' is an invalid Date'],
    [Symbol('s'), ' is a symbol'],
    [{ [Symbol('s')]: 1 }, ' has only symbols for keys'],
    [() => {}, ' is a function'],
    [-Infinity, ' is the number -Infinity'],
    ['a\ud800', ' holds half a surrogate pair'],
    [{ '\udc00': 1 }, '["\\udc00"] holds half a surrogate pair'],
    [{ get a() { throw new Error('gone'); } }, ' threw when it was read: gone'],
    [wide({ last: [NaN] }), '.last[0] is the number NaN'],
    [circle, '.self is a circular reference'],
  ]) {
    const { code, message } = await failure(() => ({ rows: [0, { cell: value }] }));
    assert.equal(code, -32044, what);
    assert.ok(message.includes(`result.rows[1].cell${what}`), message);
    assert.ok((await failure(function* () { yield [value]; })).message.includes(`item[0]${what}`), what);
  }
});

test('a handler that returns odd but exact values has them sent', async () => {
  class Point { x = 1; norm() {} }
  const value = [-0, new Point(), Object.assign(Object.create(null), { a: 1 }), JSON.rawJSON('9007199254740993'), Object('s'), '\\ud800'];
  assert.deepEqual(await call(() => value), [-0, { x: 1 }, { a: 1 }, 9007199254740993n, 's', '\\ud800']);
  const members = { zero: -0, big: [2n ** 60n], bytes: Buffer.of(1), none: null };
  assert.deepEqual(await call(() => [1n, wide({ ...members, gone: undefined }), 2n]), [1, wide(members), 2]);
});

test('a handler that returns an instance without private fields has it sent, whatever its source says', async () => {
  class Style {
    static #count = 0;
    color = '#fff'; // not this.#color
    get #shade() { return Style.#count; }
    #text() { return `this.#top ${this.#shade}`; }
    toString() { return this.#text(); }
  }
  class Empty { isEmpty() { return true; } }
  assert.deepEqual(await call(() => [new Style(), new Empty()]), [{ color: '#fff' }, {}]);
});

test('a handler that gets odd params has them exact, or does not run', async () => {
  assert.equal(await call(([zero]) => Object.is(zero, -0), [-0]), true);
  await assert.rejects(call(() => assert.fail(), { a: [2n ** 64n] }), { code: -32602, message: /params\.a\[0\]/ });
});

test('a handler that returns getters has each read once', async () => {
  const once = (holder, key) => {
    let reads = 0;
    return Object.defineProperty(holder, key, { enumerable: true, get: () => ++reads });
  };
  assert.deepEqual(await call(() => [once({}, 'n'), once([], 0), once(wide(), 'n')]), [{ n: 1 }, [1], wide({ n: 1 })]);
});

test('a handler that refills a buffer or an object has each item as it was given', async () => {
  const items = await call(function* () {
    const item = { bytes: Buffer.alloc(1) };
    for (item.n = 0; item.n < 2; item.n++) {
      item.bytes.fill(item.n);
      yield item;
    }
  });
  assert.deepEqual(items, [{ bytes: Buffer.of(0), n: 0 }, { bytes: Buffer.of(1), n: 1 }]);
});

test('a handler whose result afterJob clears has it sent as it was returned', async () => {
  const scratch = { rows: [1], bytes: Buffer.of(1) };
  const afterJob = () => {
    scratch.rows.length = 0;
    scratch.bytes.fill(0);
  };
  assert.deepEqual(await call(() => scratch, [], { afterJob }), { rows: [1], bytes: Buffer.of(1) });
});

test('a handler that throws what is no Error has it described', async () => {
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  for (const [thrown, message] of [
    ['text', /^text$/], [undefined, /undefined/], [null, /null/], [Symbol('s'), /Symbol\(s\)/], [{ status: 404 }, /status: 404/],
    [Object.create(null), /null prototype/], [revoked.proxy, /Revoked/], [runInNewContext('new Error("far")'), /^far$/],
  ]) {
    await assert.rejects(call(() => { throw thrown; }), { code: -32000, message });
    await assert.rejects(call(async () => { throw thrown; }), { code: -32000, message });
  }
});

test('a handler that throws several errors has each of them told', async () => {
  const any = await failure(() => Promise.any([Promise.reject(new RangeError('first')), Promise.reject('second')]));
  assert.match(any.message, /first; second/);
  assert.equal(any.data.cause.type, 'RangeError');

  const suppressed = await failure(() => {
    using file = { [Symbol.dispose]() { throw new Error('cannot close'); } };
    throw new Error('cannot write', { cause: file });
  });
  assert.match(suppressed.message, /cannot close; cannot write/);

  const circle = new Error('round');
  circle.cause = circle;
  assert.equal((await failure(() => { throw circle; })).data.cause.message, 'round');
});

test('a handler whose details or log fields have no JSON form has them described', async () => {
  const { code, data } = await failure(() => { throw new JobError('no', { code: 7, details: new Set([1]) }); });
  assert.deepEqual([code, data.details], [7, 'Set(1) { 1 }']);

  const records = [];
  const worker = new Worker().handle('m', (_, job) => job.log('info', 'note', { good: 1, bad: NaN }));
  await worker.call('m', [], { onLog: ({ fields }) => records.push(fields) });
  assert.deepEqual(records, [{ good: 1, bad: 'NaN' }]);
});
