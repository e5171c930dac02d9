import { Agent, request } from 'node:https';
import { abortForMany, onAbort } from '../base/abort.js';
import { KubeClient } from '../kube/client.js';
import type { Handler } from '../kube/handler.js';
import type { Credentials } from './credentials.js';

/** Unused connections go before the API server drops them after 90 s. */
const IDLE_LIMIT_MS = 60_000;

export interface AdminClient {
  readonly client: KubeClient;
  /** Aborted by `close`. */
  readonly signal: AbortSignal;
  readonly close: () => void;
}

/** Calls an API server of the sandbox without the front, so that it works through the front's outages. */
export function adminClient(
  url: string,
  { ca, adminToken }: Pick<Credentials, 'ca' | 'adminToken'>,
): AdminClient {
  // Our own CA also tells this server from a stranger that took its port.
  const agent = new Agent({ ca, keepAlive: true, timeout: IDLE_LIMIT_MS });
  const own = ['Host', new URL(url).host, 'Authorization', `Bearer ${adminToken}`];
  const handler: Handler = ({ method, target, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const length = Buffer.isBuffer(body) ? ['Content-Length', String(body.length)] : [];
      const call = request(url + target, { method, agent, headers: [...own, ...length, ...headers] });
      onAbort(signal, () => call.destroy());
      call.on('error', reject).end(body);
      call.on('response', (answer) =>
        resolve({ status: answer.statusCode ?? 0, headers: answer.rawHeaders, body: answer }),
      );
    });
  const closed = abortForMany();
  return {
    client: new KubeClient(handler, { signal: closed.signal }),
    signal: closed.signal,
    close() {
      closed.abort();
      agent.destroy();
    },
  };
}
