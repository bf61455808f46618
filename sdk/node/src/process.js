// Connects a session to this process: its descriptors, its signals and its end.
'use strict';

const { fstatSync, readSync, writeSync } = require('node:fs');
const { Socket } = require('node:net');
const { isatty } = require('node:tty');
const { Session } = require('./session.js');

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
        console.error(`wproto: cannot write to the host: ${error}`);
        process.exit(70);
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
    if (codeOf(error) !== 'EAGAIN') throw error;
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
  const push = (/** @type {Buffer} */ chunk) => { if (listening) session.push(chunk); };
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

/** @param {Map<string, import('./session.js').Method>} methods @param {import('./types.js').WorkerOptions} options */
function serve(methods, options) {
  const { stdout, stderr } = process;
  // Node queues what a full pipe does not take, and a job's output has to be out before its reply.
  for (const stream of [stdout, stderr]) /** @type {any} */ (stream)._handle?.setBlocking?.(true);
  const print = stdout.write;
  stdout.write = stderr.write.bind(stderr);
  if (isatty(0)) introduce([...methods.keys()]);

  let wire = 1;
  const session = new Session(methods, options, {
    // On stdout, a child process may have left a line open.
    write: (data) => writeAll(wire, wire === 1 && typeof data === 'string' && data[0] !== '\n' ? `\n${data}` : data),
    exit: (status) => process.exit(status),
    offer,
    bulk,
    ticket,
    usePipes() {
      leaveStdin();
      wire = 5;
      stdout.write = print;
      listen(4, session);
    },
  });
  const leaveStdin = listen(0, session);
  const crash = (/** @type {unknown} */ error) => {
    console.error(error);
    session.crash(error);
  };
  process.on('SIGTERM', () => session.terminate());
  process.on('uncaughtException', crash);
  process.on('beforeExit', () => crash(new Error('a handler or a hook waits for a promise that can never settle')));
}

module.exports = { serve };
