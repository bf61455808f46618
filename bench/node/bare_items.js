// For each count that it reads, writes so many items as JSON lines, with one write each.
import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';

createInterface(process.stdin).on('line', (line) => {
  for (let id = 0, count = Number(line); id < count; id++) writeSync(1, `${JSON.stringify({ id, total: 3 * id })}\n`);
});
