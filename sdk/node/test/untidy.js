// A worker whose handlers are named after what they do. Usage: untidy.js SLOTS [forksFirst]
import { AsyncLocalStorage } from 'node:async_hooks';
import { fork, spawn } from 'node:child_process';
import cluster from 'node:cluster';
import { EventEmitter, once } from 'node:events';
import { appendFileSync, closeSync, existsSync, mkdirSync, openSync, rmdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { Worker as Thread, isMainThread, parentPort } from 'node:worker_threads';
import { Worker } from '../src/index.js';

const home = process.cwd();
const isChild = !isMainThread || process.send !== undefined;
const answerOf = async (child) => (await once(child, 'message'))[0];
const early = !isChild && process.argv[3] === 'forksFirst' ? await answerOf(fork(import.meta.filename)) : undefined;
const user = new AsyncLocalStorage();
const never = () => new Promise(() => {});
const nextJob = Promise.withResolvers();
let oldJob, connection, onAnswer;

/** Ways to open a connection that echoes. Each returns its two directions. */
const echoes = {
  child() {
    const { stdin, stdout } = spawn('cat');
    return { input: stdin, output: stdout };
  },
  socket() {
    const path = join(home, `echo${process.pid}`);
    createServer((peer) => peer.pipe(peer)).listen(path);
    const socket = connect(path);
    return { input: socket, output: socket };
  },
};

function ask([kind, text]) {
  if (!connection) {
    connection = echoes[kind]();
    connection.output.on('data', (data) => onAnswer(data));
  }
  return new Promise((resolve) => {
    onAnswer = (data) => resolve(JSON.parse(data));
    connection.input.write(text);
  });
}

/** Ways to raise an error outside a handler's promise. Each waits for a promise first. */
const strays = {
  rejection: (when) => void when.then(() => { throw new Error('stray'); }),
  nonError: (when) => void when.then(() => { throw 'stray'; }),
  timer(when) {
    let due = false;
    when.then(() => { due = true; });
    const timer = setInterval(() => {
      if (!due) return;
      clearInterval(timer);
      throw new Error('stray');
    }, 1);
  },
  microtask: (when) => void when.then(() => queueMicrotask(() => { throw new Error('stray'); })),
  errorEvent: (when) => void when.then(() => process.nextTick(() => new EventEmitter().emit('error', new Error('stray')))),
  socket: (when) => void when.then(() => connect(join(home, 'stray'))),
};

const handlers = {
  inspect() {
    console.log('printed by the next job');
    return { pid: process.pid, directory: process.cwd(), umask: process.umask(), user: user.getStore() ?? null, data: [{ a: 1 }] };
  },
  async wait() {
    while (!existsSync(join(home, 'released'))) await sleep(5);
    return process.pid;
  },

  forks: () => answerOf(fork(import.meta.filename)),
  forksByCluster: () => answerOf(cluster.fork()),
  startsThread: () => answerOf(new Thread(import.meta.filename)),
  forksFirst: () => early,
  runsAgain: () => new Worker().run(),
  opensFiles([count]) {
    for (let i = 0; i < count; i++) openSync('/dev/null');
  },

  exits: () => process.exit(3),
  exitsInAsync: async () => process.exit(3),
  async exitsWhileReading([fifo]) {
    void readFile(fifo);
    await sleep(1);
    process.on('exit', () => console.error('last words'));
    process.exit(3);
  },
  catchesItsExit() {
    try {
      process.exit(3);
    } catch {
      nextJob.resolve();
    }
  },
  awaitsNextJob: () => nextJob.promise,
  exitsInTimer() {
    setTimeout(() => process.exit(3));
    return never();
  },
  neverSettles() {
    setInterval(() => {}, 1000);
    return never();
  },
  terminatesAndWaits(_, job) {
    process.kill(process.pid, 'SIGTERM');
    return once(job.signal, 'abort').then(() => 'aborted');
  },
  throwsInAbortListener(_, job) {
    job.signal.addEventListener('abort', () => { throw new Error('stray'); });
    process.kill(process.pid, 'SIGTERM');
    return sleep(600_000);
  },

  setsExitCode() { process.exitCode = 3; },
  changesDirectory: () => process.chdir('/'),
  async changesDirectoryAndWaits() {
    process.chdir('/');
    await setImmediate();
  },
  removesItsDirectory() {
    mkdirSync('scratch');
    process.chdir('scratch');
    rmdirSync('../scratch');
  },
  setsUmask: () => process.umask(0o777),
  entersStore: () => user.enterWith('ada'),
  async entersStoreAndWaits() {
    user.enterWith('ada');
    await setImmediate();
  },
  patchesStdout() { process.stdout.write = process.stderr.write = () => true; },
  corksStdout: () => process.stdout.cork(),
  destroysStdout() { process.stdout.destroy(); },
  patchesJson() { JSON.parse = JSON.stringify = () => { throw new Error('patched'); }; },
  addsToJson() {
    Object.prototype.toJSON = () => 'object';
    Array.prototype.toJSON = () => 'array';
  },
  fakesTimers() { globalThis.performance = globalThis.setTimeout = globalThis.setImmediate = undefined; },
  removesListeners() { process.removeAllListeners('SIGTERM').removeAllListeners('uncaughtException'); },
  addsListeners() { process.on('SIGTERM', () => {}).on('uncaughtException', () => {}); },
  removesAllListeners() { process.removeAllListeners(); },
  endsStdout() { process.stdout.end(); },
  pipesToStdout: () => pipeline(Readable.from(['piped\n']), process.stdout),
  endsStderr() { process.stderr.end(); },
  async closesDescriptor() {
    closeSync(1);
    console.log('lost');
    await setImmediate();
  },

  raises([kind]) {
    strays[kind](setImmediate());
    return sleep(600_000);
  },
  leaves: ([kind]) => strays[kind](nextJob.promise),
  leavesChangeOfDirectory() {
    setTimeout(() => {
      process.chdir('/');
      appendFileSync(join(home, 'changed'), '');
    });
  },
  leavesSettings() {
    nextJob.promise.then(() => {
      process.chdir('/');
      process.chdir('/dev');
      process.umask(0o777);
    });
  },
  async inspectsAfterLeftovers() {
    nextJob.resolve();
    await setImmediate();
    return handlers.inspect();
  },
  ask,
  asksAndSleeps([kind]) {
    void ask([kind, 'oops']);
    return sleep(1500, 'finished');
  },
  leavesExit: () => void nextJob.promise.then(() => process.exit(3)),
  async meetsLeftovers() {
    const raised = once(process, 'uncaughtExceptionMonitor');
    nextJob.resolve();
    await raised;
    await setImmediate();
    return process.pid;
  },
  keepsJob(_, job) { oldJob = job; },
  usesOldJob() {
    oldJob.progress(1, 1);
    oldJob.log('warn', 'late record');
    return oldJob.call('inspect').catch((error) => error.message);
  },
  retiresOldJob: () => oldJob.retire(),
};

const worker = new Worker({
  concurrency: Number(process.argv[2] ?? 1),
  onStart: () => appendFileSync(join(home, 'starts'), `${process.pid}\n`),
});
for (const [name, handler] of Object.entries(handlers)) worker.handle(name, handler);
worker.run();

if (isChild) {
  await sleep(1);
  const answer = process.listenerCount('SIGTERM') === 0 ? 'only a child' : 'a second worker';
  if (isMainThread) process.send(answer, () => process.exit());
  else parentPort.postMessage(answer);
}
