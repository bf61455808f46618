'use strict';

const { writeSync } = require('node:fs');
const { inspect } = require('node:util');

/** Describes any value in text, even one whose getters throw. @param {unknown} value */
function describe(value) {
  try {
    return (typeof value === 'string' ? value : inspect(value, { breakLength: Infinity })).toWellFormed();
  } catch {
    return `an unreadable ${typeof value}`;
  }
}

/** Writes a line to stderr, past the console and the stream, which a handler can replace or end. @param {...unknown} parts */
function warn(...parts) {
  try {
    writeSync(2, `wproto: ${parts.map(describe).join(' ')}\n`);
  } catch {
    // There is nowhere left to say so.
  }
}

module.exports = { describe, warn };
