export type Level = 'trace' | 'debug' | 'info' | 'warn' | 'error';

/** What a handler knows of its job. */
export interface Job {
  readonly method: string;
  /** Aborts when the job is cancelled or times out, and on SIGTERM. */
  readonly signal: AbortSignal;
  /** Milliseconds until the host stops the job, or null if it has no limit. */
  readonly timeLeft: number | null;
  readonly attempt: number;
  readonly name: string;
  readonly tag: string;
  readonly traceparent: string;
  progress(done: number, total?: number, message?: string): void;
  log(level: Level, message: string, fields?: object): void;
  /** Runs a nested job, and rejects with a JobFailed if that does not complete. The timeout is in milliseconds. */
  call<Result = any>(method: string, params?: object, options?: { pool?: string; timeout?: number }): Promise<Result>;
  /** Has the host replace this worker after the job. */
  retire(): void;
}

/** Returns the result or a promise of it, or is a generator of items. */
export type Handler<Params = any> = (params: Params, job: Job) => unknown;

type Scalar = 'any' | 'string' | 'boolean' | 'number' | 'integer' | 'bigint' | 'object' | 'array' | 'blob';
export type ParamType = `${Scalar}${'' | '[]'}${'' | '?'}`;

export interface MethodOptions {
  doc?: string;
  /** The parameters, in order. With these, the handler gets checked values by name, however they were sent. */
  params?: Record<string, ParamType>;
  /** Gives the handler 1.0 as a Float, so that it stays 1.0 when it is passed on. */
  exact?: boolean;
}

/** Each hook can be async. */
export interface WorkerOptions {
  /** How many jobs run at once; 1 by default. */
  concurrency?: number;
  onStart?(args: any): unknown;
  onShutdown?(): unknown;
  beforeJob?(job: Job): unknown;
  /** If this throws, the job keeps its outcome and the worker is replaced. */
  afterJob?(job: Job, error: unknown): unknown;
}

export interface TestOptions {
  args?: unknown;
  meta?: { timeout?: number; attempt?: number; name?: string; tag?: string; traceparent?: string };
  signal?: AbortSignal;
  onProgress?(progress: { done: number; total?: number; message?: string }): void;
  onLog?(record: { level: Level; message: string; fields?: object }): void;
}

export class Worker {
  constructor(options?: WorkerOptions);
  handle<Params = any>(name: string, handler: Handler<Params>): this;
  handle<Params = any>(name: string, options: MethodOptions, handler: Handler<Params>): this;
  /** Starts to serve the host, and ends the process when that is over. */
  run(): void;
  /** Runs one job in this process, with all four hooks and the trip through JSON. Rejects with a JobFailed. */
  call<Result = any>(method: string, params?: object, options?: TestOptions): Promise<Result>;
}

/** An error with a code or details of the handler's choice. */
export class JobError extends Error {
  constructor(message: string, options?: { code?: number; permanent?: boolean; details?: unknown; param?: string; cause?: unknown });
  code: number;
}

/** The error that another job ended with. */
export class JobFailed extends Error {
  constructor(error: { code: number; message: string; data?: any });
  code: number;
  data: any;
}

/** A number that is sent with a fraction even when it is whole, as in 1.0. */
export class Float extends Number {}
