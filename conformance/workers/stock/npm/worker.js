// A plain worker on npm's json-rpc-2.0, which knows nothing of wproto.
import { JSONRPCServer } from 'json-rpc-2.0';

const server = new JSONRPCServer();
const named = (params = [], ...names) => (Array.isArray(params) ? params : names.map((name) => params[name]));
server.addMethod('echo', (params) => named(params, 'value')[0]);
server.addMethod('subtract', (params) => named(params, 'minuend', 'subtrahend').reduce((a, b) => a - b));

// Not readline, which in later versions of Node also ends a line at U+2028.
let rest = '';
for await (const chunk of process.stdin.setEncoding('utf8')) {
  const lines = (rest + chunk).split('\n');
  rest = lines.pop();
  for (const line of lines) {
    const reply = await server.receiveJSON(line);
    if (reply) console.log(JSON.stringify(reply));
  }
}
