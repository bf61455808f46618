import { Worker } from 'wproto';

const segmenter = new Intl.Segmenter('en', { granularity: 'sentence' });
const worker = new Worker();
worker.handle('sentences', { params: { text: 'string' } }, ({ text }) =>
  Array.from(segmenter.segment(text), ({ segment }) => segment.trim()),
);
worker.run();
