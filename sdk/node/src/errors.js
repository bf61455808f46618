'use strict';

const { format } = require('node:util');

/** The error codes of docs/spec.md that a worker sends. */
const Code = Object.freeze({
  parse: -32700, request: -32600, method: -32601, params: -32602, handler: -32000,
  notStarted: -32040, startUp: -32041, version: -32042, resultLimit: -32043, unencodable: -32044,
  crashed: -32050, cancelled: -32052, requestLimit: -32055,
});

/** An error with a code or details of the handler's choice. */
class JobError extends Error {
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
class JobFailed extends Error {
  name = 'JobFailed';

  /** @param {{code: number, message: string, data?: any}} error */
  constructor(error) {
    super(error.message);
    this.code = error.code;
    this.data = error.data;
  }
}

/** An error of the protocol's own, whose reserved code is sent as it is. */
class Refusal extends Error {
  /** @param {number} code @param {string} message @param {object} [data] */
  constructor(code, message, data) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

/** @param {unknown} error */
const messageOf = (error) => error instanceof Error ? String(error.message) : format('%s', error);

/**
 * Returns the error object of a reply.
 * @param {unknown} error
 * @returns {{code: number, message: string, data?: object}}
 */
function errorObject(error) {
  if (error instanceof Refusal) return { code: error.code, message: error.message, data: error.data };
  const chosen = error instanceof JobError && Number.isSafeInteger(error.code) ? error.code : 0;
  const allowed = chosen === Code.params || chosen < -32768 || (chosen > -32000 && chosen !== 0);
  const data = error instanceof JobFailed ? { type: error.name, cause: causeOf(error, 8) } : dataOf(error, 8);
  return { code: allowed ? chosen : Code.handler, message: messageOf(error), data };
}

/** @param {unknown} error @param {number} causes how many more to follow, since they can form a cycle @returns {object} */
function dataOf(error, causes) {
  if (!(error instanceof Error)) return { type: typeof error };
  const trace = String(error.stack).toWellFormed();
  const place = /^ {4}at (?:[^(\n]*\()?(?:file:\/\/)?(.+):(\d+):\d+\)?$/m.exec(trace);
  return {
    type: error.constructor.name, file: place?.[1], line: place ? Number(place[2]) : undefined, trace,
    ...error instanceof JobError && { permanent: error.permanent, details: error.details, param: error.param },
    cause: error.cause === undefined || causes === 0 ? undefined : causeOf(error.cause, causes - 1),
  };
}

/** @param {unknown} error @param {number} causes */
function causeOf(error, causes) {
  const data = error instanceof JobFailed ? { ...error.data, code: error.code } : dataOf(error, causes);
  return { ...data, message: messageOf(error).toWellFormed() };
}

module.exports = { Code, JobError, JobFailed, Refusal, errorObject, messageOf };
