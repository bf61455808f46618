import { describe } from './log.js';

/** The error codes of docs/spec.md that a worker sends. */
export const Code = Object.freeze({
  parse: -32700, request: -32600, method: -32601, params: -32602, handler: -32000,
  notStarted: -32040, startUp: -32041, version: -32042, resultLimit: -32043, unencodable: -32044,
  crashed: -32050, cancelled: -32052, requestLimit: -32055,
});

/** An error with a code or details of the handler's choice. */
export class JobError extends Error {
  name = 'JobError';

  /**
   * @param {string} message
   * @param {{code?: number, permanent?: boolean, details?: unknown, param?: string, cause?: unknown}} [options]
   */
  constructor(message, options = {}) {
    super(message, options);
    this.code = options.code ?? Code.handler;
    this.permanent = options.permanent;
    this.details = options.details;
    this.param = options.param;
  }
}

/** The error that another job ended with. */
export class JobFailed extends Error {
  name = 'JobFailed';

  /** @param {{code: number, message: string, data?: any}} error */
  constructor(error) {
    super(error.message);
    this.code = error.code;
    this.data = error.data;
  }
}

/** An error of the protocol's own, whose reserved code is sent as it is. */
export class Refusal extends Error {
  /** @param {number} code @param {string} message @param {object} [data] */
  constructor(code, message, data) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

/** How many causes are followed, since they can form a cycle, and how many of the errors that one holds are told. */
const most = 8;

/** Accepts another vm context's errors, and those that only inherit from Error. @param {unknown} value @returns {value is Error} */
export const isError = (value) => Error.isError(value) || value instanceof Error;

/** Tells whether an error or its cause says that the process can open no more files. @param {any} error */
export function isOutOfFiles(error) {
  try {
    return error.code === 'EMFILE' || error.cause.code === 'EMFILE';
  } catch {
    return false; // anything can be thrown
  }
}

/** Returns the errors that an AggregateError or a SuppressedError holds. @param {any} error @returns {unknown[]} */
function heldBy(error) {
  if (error.name === 'SuppressedError') return [error.error, error.suppressed];
  return Array.isArray(error.errors) && (error instanceof AggregateError || error.name === 'AggregateError') ? error.errors : [];
}

/** Returns the message of whatever was thrown, with those of the errors that it holds. @param {unknown} error @returns {string} */
export function messageOf(error, levels = 2) {
  try {
    if (!isError(error)) return describe(error);
    const held = levels > 0 ? heldBy(error) : [];
    const messages = held.slice(0, most).map((one) => messageOf(one, levels - 1));
    if (held.length > most) messages.push(`and ${held.length - most} more`);
    return [describe(error.message), messages.join('; ')].filter(Boolean).join(': ');
  } catch {
    return describe(error);
  }
}

/**
 * Returns the error object of a reply, whatever was thrown.
 * @param {unknown} error
 * @returns {{code: number, message: string, data?: Record<string, any>}}
 */
export function errorObject(error) {
  try {
    if (error instanceof Refusal) return { code: error.code, message: error.message, data: error.data };
    const chosen = error instanceof JobError && Number.isSafeInteger(error.code) ? error.code : 0;
    const allowed = chosen === Code.params || chosen < -32768 || (chosen > -32000 && chosen !== 0);
    const data = error instanceof JobFailed ? { type: error.name, cause: causeOf(error, most) } : dataOf(error, most);
    return { code: allowed ? chosen : Code.handler, message: messageOf(error), data };
  } catch {
    return { code: Code.handler, message: messageOf(error), data: { type: typeof error } };
  }
}

/** @param {unknown} error @param {number} causes how many more to follow @returns {object} */
function dataOf(error, causes) {
  if (!isError(error)) return { type: typeof error };
  const held = heldBy(error).slice(0, most);
  const trace = [error, ...held].map((one) => describe(isError(one) ? one.stack : one)).join('\nholds: ');
  const place = /^ {4}at (?:[^(\n]*\()?(?:file:\/\/)?(.+):(\d+):\d+\)?$/m.exec(trace);
  const cause = error.cause === undefined ? held[0] : error.cause;
  return {
    type: error.constructor.name, file: place?.[1], line: place ? Number(place[2]) : undefined, trace,
    ...error instanceof JobError && { permanent: error.permanent, details: error.details, param: error.param },
    cause: cause === undefined || causes === 0 ? undefined : causeOf(cause, causes - 1),
  };
}

/** @param {unknown} error @param {number} causes */
function causeOf(error, causes) {
  const data = error instanceof JobFailed ? { ...error.data, code: error.code } : dataOf(error, causes);
  return { ...data, message: messageOf(error) };
}
