// An operator that makes the connections that it is asked for, on the port of its argument. It knows nothing of kdevproxy.
import { createSocket } from 'node:dgram';
import { lookup, resolveCname, resolveSrv } from 'node:dns/promises';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, createServer as createTcpServer, isIPv6 } from 'node:net';
import { buffer, json, text } from 'node:stream/consumers';

let waiting;
const deeds = {
  async dial(host, port) {
    const socket = connect(port, host);
    await once(socket, 'connect');
    return text(socket);
  },
  async datagram(host, port) {
    const socket = createSocket(isIPv6(host) ? 'udp6' : 'udp4');
    socket.connect(port, host, () => socket.send('ping'));
    return String((await once(socket, 'message').finally(() => socket.close()))[0]);
  },
  /** As statsd's and NTP's clients do, from a socket that is not connected. Gives the answer and its sender. */
  async sendTo(host, port, words) {
    const socket = createSocket(isIPv6(host) ? 'udp6' : 'udp4');
    socket.send(words, port, host);
    const [answer, from] = await once(socket, 'message').finally(() => socket.close());
    return `${answer} from ${from.address} ${from.port}`;
  },
  /** Opens a TCP and a UDP port that answer with these words. */
  async serve(port, words) {
    const socket = createSocket('udp4', (_, from) => socket.send(words, from.port, from.address));
    const server = createTcpServer((caller) => caller.end(words));
    await Promise.all([socket.bind(port), server.listen(port)].map((each) => once(each, 'listening')));
    return port;
  },
  /** Its port goes with its first caller, as when an operator is killed in a call. */
  async serveOnce(port) {
    const server = createTcpServer((caller) => (server.close(), caller.end()));
    await once(server.listen(port), 'listening');
    return port;
  },
  /** Gives how many bytes came back. */
  async echo(host, port, bytes) {
    return (await buffer(connect(port, host).end(Buffer.alloc(bytes)))).length;
  },
  /** Says that it has no more to send, and leaves the answer unread until `readOn`. */
  async askAndWait(host, port) {
    await once((waiting = connect(port, host).end()), 'finish');
    return true;
  },
  readOn: async () => (await buffer(waiting)).length,
  /** Resets each connection at its first bytes, and makes the next from the same port. Gives what they said. */
  async redial(host, port, localPort, times) {
    const said = new Set();
    while (times-- > 0) {
      const socket = connect({ host, port, localPort });
      await once(socket, 'readable');
      said.add(String(socket.read()));
      await once(socket.resetAndDestroy(), 'close');
    }
    return [...said];
  },
  lookup: async (name) => (await lookup(name, { all: true })).map(({ address }) => address).toSorted(),
  servers: async (name) => (await resolveSrv(name)).map((each) => `${each.name}:${each.port}`).toSorted(),
  alias: resolveCname,
  read: (path) => readFileSync(path, 'utf8'),
  self: () => ({ pid: process.pid, uid: process.getuid(), cwd: process.cwd() }),
};

createServer(async (request, response) => {
  const [deed, ...args] = await json(request);
  const result = await (async () => deeds[deed](...args))().catch(
    ({ syscall, code }) => `${syscall} ${code}`,
  );
  response.setHeader('Connection', 'close').end(JSON.stringify(result));
}).listen(Number(process.argv[2]));
