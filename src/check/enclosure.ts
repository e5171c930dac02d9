// A network namespace for an operator, so that several copies of it can listen on the same ports.
import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import type { CleanupStack } from '../base/cleanup.js';
import { ignore } from '../base/ignore.js';
import { listenOnLoopback, OpenSockets } from '../base/loopback.js';
import { splice } from '../http/listener/tunnel.js';
import { ask } from '../project/ask.js';

const WAYS = [
  ['bwrap', '--dev-bind', '/', '/', '--unshare-net', '--'],
  ['unshare', '--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'],
];

/**
 * Runs inside, and starts the operator. It listens on the proxy's ports and leads them out through a Unix socket,
 * and leads another in to the webhooks. A connection begins with its port, in two bytes.
 */
const RELAY = `
const [net, fs] = [require('node:net'), require('node:fs')];
const [folder, webhookPort, program, ...args] = process.argv.slice(1);
const join = (a, b) => [[a, b], [b, a]].forEach(([from, to]) => from.on('error', () => to.destroy()).pipe(to));
const serve = (at, dial) => new Promise((done) => net.createServer({ allowHalfOpen: true, noDelay: true }, (caller) => join(caller, dial())).listen(at, done));
const { KUBECONFIG = '', KDEVPROXY_URL } = process.env;
const named = KDEVPROXY_URL + (fs.existsSync(KUBECONFIG) ? fs.readFileSync(KUBECONFIG) : '');
const ports = new Set([...named.matchAll(/127\\.0\\.0\\.1:(\\d+)/g)].map((match) => Number(match[1])));
const out = (port) => serve({ port, host: '127.0.0.1' }, () => {
  const socket = net.connect({ path: folder + '/out', allowHalfOpen: true });
  socket.write(Buffer.of(port >> 8, port & 255));
  return socket;
});
const inward = () => {
  fs.rmSync(folder + '/in', { force: true });
  return serve({ path: folder + '/in' }, () => net.connect({ port: Number(webhookPort), host: '127.0.0.1', allowHalfOpen: true }));
};
Promise.all([...[...ports].map(out), Number(webhookPort) && inward()]).then(() =>
  require('node:child_process').spawn(program, args, { stdio: 'inherit' }).on('exit', (code, signal) =>
    process.exit(code ?? 128 + require('node:os').constants.signals[signal])));
`;

/** The command that makes such a namespace, if this machine allows one. */
export async function findWay(): Promise<readonly string[] | undefined> {
  if (process.platform !== 'linux') return undefined;
  for (const [program, ...args] of WAYS) {
    const answer = await ask({ program: program!, args: [...args, 'true'], cwd: '/' }, process.env);
    if (answer !== undefined) return [program!, ...args];
  }
  return undefined;
}

export interface Enclosure {
  /** Goes before the operator's command. */
  readonly enclosure: readonly string[];
  /** The port of this machine that leads to its webhooks. */
  readonly webhookPort: number | undefined;
}

export async function openEnclosure(
  way: readonly string[],
  folder: string,
  ownWebhookPort: number | undefined,
  cleanup: CleanupStack,
): Promise<Enclosure> {
  function serve(onCaller: (caller: Socket) => void): Server {
    const callers = new OpenSockets();
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (caller) => {
      callers.add(caller.on('error', ignore));
      onCaller(caller);
    });
    cleanup.defer(() => {
      server.close();
      callers.cut();
    });
    return server;
  }
  const outward = serve((caller) => {
    caller.once('readable', () => {
      const head: unknown = caller.read(2);
      if (Buffer.isBuffer(head) && head.length === 2)
        splice(caller, connect({ port: head.readUInt16BE(), host: '127.0.0.1', noDelay: true }));
      else caller.destroy();
    });
  });
  await once(outward.listen(join(folder, 'out')), 'listening');
  const inward = ownWebhookPort && serve((caller) => splice(caller, connect(join(folder, 'in'))));
  return {
    enclosure: [...way, process.execPath, '-e', RELAY, '--', folder, String(ownWebhookPort ?? 0)],
    webhookPort: inward ? await listenOnLoopback(inward) : undefined,
  };
}
