import { once } from 'node:events';
import { connect } from 'node:net';
import * as v from 'valibot';
import { addressOf } from '../routes/dial.js';

const PATIENCE_MS = 2000;
const UNIX = 'unix://';

const WithServer = v.object({ cluster: v.object({ server: v.pipe(v.string(), v.url()) }) });
const Clusters = v.object({ clusters: v.array(WithServer) });

export const serversIn = (config: unknown): string[] =>
  v.is(Clusters, config) ? config.clusters.map(({ cluster }) => cluster.server) : [];

/** Whether the first server of a kubeconfig that we wrote takes connections. A suspended one does too. */
export async function isListening(config: unknown): Promise<boolean> {
  const [server] = serversIn(config);
  if (!server) return false;
  const socket = connect(
    server.startsWith(UNIX) ? { path: server.slice(UNIX.length) } : addressOf(new URL(server)),
  );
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
