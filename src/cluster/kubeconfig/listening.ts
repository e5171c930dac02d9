import { once } from 'node:events';
import { connect, type NetConnectOpts } from 'node:net';
import * as v from 'valibot';

const PATIENCE_MS = 2000;
const UNIX = 'unix://';

const WithServer = v.object({ cluster: v.object({ server: v.pipe(v.string(), v.url()) }) });
const Clusters = v.object({ clusters: v.array(WithServer) });

export const serversIn = (config: unknown): string[] =>
  v.is(Clusters, config) ? config.clusters.map(({ cluster }) => cluster.server) : [];

function addressOf(server: string): NetConnectOpts {
  if (server.startsWith(UNIX)) return { path: server.slice(UNIX.length) };
  const { hostname, port, protocol } = new URL(server);
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port) || (protocol === 'https:' ? 443 : 80) };
}

/** Whether the first server of a kubeconfig that we wrote takes connections. A suspended one does too. */
export async function isListening(config: unknown): Promise<boolean> {
  const [server] = serversIn(config);
  if (!server) return false;
  const socket = connect(addressOf(server));
  const signal = AbortSignal.timeout(PATIENCE_MS);
  try {
    await once(socket, 'connect', { signal });
    return true;
  } catch {
    return signal.aborted;
  } finally {
    socket.destroy();
  }
}
