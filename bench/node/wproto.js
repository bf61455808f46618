import { Worker } from 'wproto';
import total from './total.js';

new Worker().handle('total', total).run();
