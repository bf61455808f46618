// Connects a session to this process: its descriptors, its signals and its end.

import { fstatSync, readSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { isatty } from 'node:tty';
import { isMainThread } from 'node:worker_threads';
import { Guard } from './guard.js';
import { warn } from './log.js';
import { Session } from './session.js';

// Taken now, since a handler can replace it.
const exit = process.exit.bind(process);

/** @param {unknown} error */
const codeOf = (error) => /** @type {NodeJS.ErrnoException} */ (error).code;

/** Writes everything before it returns, since a reply has to be out before the next ticket is taken. @param {number} fd @param {string | Uint8Array} data */
function writeAll(fd, data) {
  for (;;) {
    try {
      const written = writeSync(fd, /** @type {any} */ (data));
      if (written === Buffer.byteLength(data)) return;
      data = (typeof data === 'string' ? Buffer.from(data) : data).subarray(written);
    } catch (error) {
      if (codeOf(error) !== 'EAGAIN') {
        warn(`cannot write to the host: ${error}`);
        exit(70);
      }
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.2);
    }
  }
}

const ticketBytes = new DataView(new ArrayBuffer(8));

function ticket() {
  try {
    if (readSync(3, ticketBytes, 0, 8, null) === 8) return ticketBytes.getUint32(0) * 2 ** 32 + ticketBytes.getUint32(4);
  } catch (error) {
    if (codeOf(error) === 'EAGAIN') return;
    warn(`cannot take a ticket: ${error}`);
    exit(70);
  }
}

const bulk = {
  write: (/** @type {Uint8Array} */ bytes) => writeAll(6, bytes),
  read(/** @type {Buffer} */ into) {
    for (;;) {
      try {
        return readSync(6, into, 0, Math.min(into.length, 1 << 30), null);
      } catch (error) {
        if (codeOf(error) !== 'EINTR') return 0;
      }
    }
  },
};

/** @param {any} inodes */
function offer(inodes) {
  const held = (/** @type {number} */ fd) => {
    try {
      const stat = fstatSync(fd, { bigint: true });
      return (fd === 6 ? stat.isSocket() : stat.isFIFO()) && `${stat.ino}` === inodes?.[fd];
    } catch {
      return false;
    }
  };
  return Object.entries({ tickets: [3], pipes: [4, 5], output: [1, 2], bulk: [6] }).filter(([, fds]) => fds.every(held)).map(([name]) => name);
}

/** Feeds the session from a descriptor, and returns a function that stops that. @param {number} fd @param {Session} session */
function listen(fd, session) {
  const stat = fstatSync(fd);
  const buffer = Buffer.allocUnsafe(256 << 10);
  let listening = true;
  const push = (/** @type {Buffer} */ chunk) => {
    try {
      if (listening) session.push(chunk);
    } catch (error) {
      session.crash(error); // the rest of the chunk is lost
    }
  };
  const end = () => { if (listening) session.end(); };
  const onread = { buffer, callback: (/** @type {number} */ size) => push(buffer.subarray(0, size)) };
  /** @type {NodeJS.ReadableStream} */
  const input = stat.isFIFO() || stat.isSocket()
    ? new Socket(/** @type {object} */ ({ fd, writable: false, onread }))
    : process.stdin.on('data', push);
  input.on('end', end).on('error', end).resume();
  return () => { listening = false; };
}

/** @param {string[]} names */
function introduce(names) {
  const quote = (/** @type {string} */ word) => /^[\w./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  const command = [process.argv0, ...process.execArgv, ...process.argv.slice(1)].map(quote).join(' ');
  console.error(`This is a wproto worker: it reads JSON-RPC requests, one on each line. Ctrl-D ends it.
Methods: ${names.join(', ')}
To run a job: wproto call METHOD -- ${command}`);
}

/** Names, to its children, a process that has loaded the SDK, and its stdin. */
const variable = 'WPROTO_NODE_WORKER';

function stdinIdentity() {
  const { dev, ino } = fstatSync(0, { bigint: true });
  return `${dev}:${ino}`;
}

/** Tells whether this is a thread or a child of a worker, which has loaded the worker's file but has no host of its own. */
function isChildOfWorker() {
  if (!isMainThread) return true;
  const [pid, stdin] = process.env[variable]?.split(' ') ?? [];
  if (pid === undefined || Number(pid) === process.pid) return false;
  return stdin === stdinIdentity() || (process.channel !== undefined && Number(pid) === process.ppid);
}

// Settled now, since a file can fork itself before it calls run().
const childOfWorker = isChildOfWorker();
if (!childOfWorker) process.env[variable] = `${process.pid} ${stdinIdentity()}`;

/** Keeps process.stdin and process.stdout off the wire, and returns a function that gives them back. */
function divertStdio() {
  const { stdout, stderr } = process;
  const print = stdout.write;
  const stdin = /** @type {PropertyDescriptor} */ (Object.getOwnPropertyDescriptor(process, 'stdin'));
  stdout.write = stderr.write.bind(stderr);
  Object.defineProperty(process, 'stdin', { value: Readable.from([], { objectMode: false }), configurable: true });
  return () => {
    stdout.write = print;
    Object.defineProperty(process, 'stdin', stdin);
  };
}

let serving = false;

/** @param {Map<string, import('./session.js').Method>} methods @param {import('./types.js').WorkerOptions} options */
export function serve(methods, options) {
  if (childOfWorker) return;
  if (serving) throw new Error('run() has already been called: a process has one host, so give one Worker all the methods');
  serving = true;
  for (const stream of /** @type {any[]} */ ([process.stdout, process.stderr])) {
    // Node queues what a full pipe does not take, and a job's output has to be out before its reply.
    stream._handle?.setBlocking?.(true);
    // The descriptor can be the wire, and later jobs print to it, so end() does not shut it down.
    stream._final = (/** @type {() => void} */ done) => done();
  }
  if (isatty(0)) introduce([...methods.keys()]);

  let wire = 1;
  const session = new Session(methods, options, {
    // On stdout, a child process may have left a line open.
    write: (data) => writeAll(wire, wire === 1 && typeof data === 'string' && data[0] !== '\n' ? `\n${data}` : data),
    exit,
    offer,
    bulk,
    ticket,
    usePipes() {
      leaveStdin();
      wire = 5;
      returnStdio();
      listen(4, session);
    },
  });
  const leaveStdin = listen(0, session);
  const returnStdio = divertStdio();
  session.guard = new Guard(session);
}
