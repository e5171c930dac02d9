// The client of network.ts: `node network-client.js HOST[,HOST…] PORT BYTES`. With 0 bytes it measures no rate.
import { connect } from 'node:net';

const [hosts, port, bytes] = process.argv.slice(2).map((word) => (isNaN(word) ? word : Number(word)));
if (hosts !== '127.0.0.1' && process.env.NODE_USE_ENV_PROXY)
  throw new Error('there is no network namespace here');

/** From the start of a new connection until the whole answer has come. */
async function millisecondsOf(host, question, expected) {
  const [start, socket] = [performance.now(), connect(port, host)];
  socket.write(question);
  for await (const chunk of socket) if ((expected -= chunk.length) === 0) return performance.now() - start;
  throw new Error('the answer was cut short');
}

async function median(count, ...exchange) {
  const times = [];
  const toAll = () => Promise.all(hosts.split(',').map((host) => millisecondsOf(host, ...exchange)));
  while (times.length < count) times.push(Math.max(...(await toAll())));
  return times.toSorted((one, other) => one - other)[(count - 1) / 2];
}

const [first, later] = [await median(1, '1', 1), await median(21, '1', 1)].map(Math.round);
console.log(`a connection ${first} ms, later ones ${later} ms`);
if (bytes > 0) {
  const rates = [await median(3, String(bytes), bytes), await median(3, Buffer.alloc(bytes), 1)];
  const [down, up] = rates.map((ms) => (bytes / 1000 / ms).toFixed(2));
  console.log(`down ${down} MB/s, up ${up} MB/s`);
}
