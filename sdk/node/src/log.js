import { writeSync } from 'node:fs';
import { inspect } from 'node:util';

/** Describes any value in text, even one whose getters throw. @param {unknown} value */
export function describe(value) {
  try {
    return (typeof value === 'string' ? value : inspect(value, { breakLength: Infinity })).toWellFormed();
  } catch {
    return `an unreadable ${typeof value}`;
  }
}

/** Writes a line to stderr, past the console and the stream, which a handler can replace or end. @param {...unknown} parts */
export function warn(...parts) {
  try {
    writeSync(2, `wproto: ${parts.map(describe).join(' ')}\n`);
  } catch {
    // There is nowhere left to say so.
  }
}
