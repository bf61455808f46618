// What the worker and its host agree on in rpc.initialize.

import { stringify } from './json.js';

const portable = ['cancel', 'items', 'progress', 'log', 'blobs', 'nested'];

/** @type {Record<string, string[] | undefined>} */
const needs = { output: ['pipes'], bulk: ['pipes', 'blobs'] };

/** Takes on the host's limits and log level. @param {import('./session.js').Session} session @param {any} params */
export function adopt(session, { limits, log_level: logLevel }) {
  for (const name of /** @type {const} */ (['line', 'depth', 'blob'])) if (limits?.[name] > 0) session.limits[name] = Number(limits[name]);
  session.logLevel = logLevel ?? session.logLevel;
}

/** Answers the handshake, and puts the capabilities into effect. @param {import('./job.js').Job} request */
export function welcome({ session, key, params }) {
  const { port, reader, writer } = session;
  const offered = Array.isArray(params.capabilities) ? params.capabilities : [];
  const usable = [...portable, ...port.offer?.(params.inodes) ?? []].filter((name) => offered.includes(name));
  const capabilities = usable.filter((name) => (needs[name] ?? []).every((needed) => usable.includes(needed)));
  const methods = [...session.methods].map(([name, { doc, params }]) => ({ name, doc, params }));
  const result = { protocol: 1, pid: process.pid, concurrency: session.slots, capabilities, methods };
  port.write(`\n{"jsonrpc":"2.0","id":${key},"result":${stringify(result)}}\n`);
  session.capabilities = new Set(capabilities);
  writer.refs = capabilities.includes('blobs');
  if (capabilities.includes('bulk')) [reader.bulk, writer.bulk] = [port.bulk?.read, port.bulk?.write];
  if (capabilities.includes('pipes')) port.usePipes?.();
}
