import { Encoder, keep } from './encoder.js';
import { warn } from './log.js';

/**
 * Runs a generator, and returns the job's result: its return value if the items are streamed, and else their list.
 * @param {import('./job.js').Job} job @param {Generator | AsyncGenerator} generator
 */
export async function drain(job, generator) {
  const { session } = job;
  const { writer } = session;
  const streamed = job.credit !== undefined && job.id !== undefined && !job.batch && session.capabilities.has('items');
  const list = new Encoder(writer.limits.depth, writer.refs && !job.batch);
  const before = `"method":"rpc.item","params":{"id":${job.key},"value":`;
  const texts = [];
  let bytes = 0;
  try {
    for (;;) {
      if (session.overdue()) await session.breathe();
      if (job.cancelled) throw job.signal.reason;
      const step = generator.next();
      const { done, value } = 'then' in step ? await step : step;
      if (done) return streamed ? value : list.join(texts);
      if (streamed) {
        const item = writer.frame(before, value, '}', 'item');
        if (Number(job.credit) <= 0) keep(item.blobs);
        while (Number(job.credit) <= 0 && !session.ended && !job.cancelled) {
          await new Promise((resolve) => { job.wake = () => resolve(undefined); });
        }
        if (job.cancelled) throw job.signal.reason;
        job.credit = Number(job.credit) - Buffer.byteLength(item.line) - item.blobBytes;
        writer.send(item);
      } else {
        const kept = list.blobs.length;
        const text = list.encode(value, 'item', list.depth - 1);
        texts.push(text);
        bytes += Buffer.byteLength(text) + 1;
        writer.check(bytes, list.blobBytes);
        keep(list.blobs, kept);
      }
    }
  } catch (error) {
    try {
      await generator.return(undefined);
    } catch (second) {
      warn(`a generator of ${job.method} failed as it was closed:`, second);
    }
    throw error;
  }
}
