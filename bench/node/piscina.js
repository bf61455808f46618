// Usage: piscina.js THREADS CALLERS
// Reads a line with the orders and their totals. For each later line it runs jobs for that many milliseconds, checks
// every result, and prints how many it ran.
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const { Piscina } = createRequire(new URL('../../sdk/node/', import.meta.url))('piscina');
const [threads, callers] = process.argv.slice(2).map(Number);
const pool = new Piscina({ filename: new URL('total.js', import.meta.url).href, minThreads: threads, maxThreads: threads });

let given;
for await (const line of createInterface(process.stdin)) {
  if (!given) {
    given = JSON.parse(line);
    continue;
  }
  const { orders, totals } = given;
  let jobs = 0, over = false;
  setTimeout(() => { over = true; }, Number(line));
  await Promise.all(Array.from({ length: callers }, async () => {
    do {
      const id = jobs++;
      const receipt = await pool.run({ ...orders[id % orders.length], id });
      if (receipt.id !== id || receipt.total !== totals[id % orders.length]) throw new Error(`wrong result for order ${id}`);
    } while (!over);
  }));
  console.log(jobs);
}
await pool.destroy();
