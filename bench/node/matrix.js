import { Worker } from 'wproto';

new Worker()
  .handle('mirror', (tree) => tree)
  .handle('echo', ({ data }) => data)
  .handle('receipts', function* ([count]) {
    for (let id = 0; id < count; id++) yield { id, total: 3 * id };
  })
  .run();
