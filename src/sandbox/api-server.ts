import { onAbort } from '../base/abort.js';
import { explain } from '../base/errors.js';
import { adminClient } from './client.js';
import { CREDENTIAL_FLAGS, type Credentials } from './credentials.js';
import { ETCD_URL, etcdPrefixOf } from './etcd.js';
import { freePort } from './loopback.js';
import { type Program, type ProgramOptions, startProgram, untilReady } from './program.js';

const MAX_ATTEMPTS = 5;
const PROBE_TIMEOUT_MS = 5000;

// `/readyz` covers the RBAC bootstrap but not the namespaces, which a controller creates beside it.
const READY_PATHS = ['/readyz', '/api/v1/namespaces/default', '/api/v1/namespaces/kube-system'];

export interface ApiServerOptions extends ProgramOptions {
  readonly credentials: Credentials;
  readonly id: string;
  readonly hasWatchList: boolean;
  readonly extraFlags: readonly string[];
  readonly signal: AbortSignal;
}

export interface ApiServer {
  readonly url: string;
  readonly program: Program;
}

function flags(port: number, { id }: ApiServerOptions): string[] {
  return [
    `--etcd-servers=${ETCD_URL}`,
    `--etcd-prefix=${etcdPrefixOf(id)}`,
    `--secure-port=${port}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    '--authorization-mode=RBAC',
    '--service-cluster-ip-range=10.43.0.0/16',
    '--service-account-issuer=https://kubernetes.default.svc',
    '--allow-privileged=true',
    ...CREDENTIAL_FLAGS,
  ];
}

async function untilServing({ url, program }: ApiServer, { credentials, signal }: ApiServerOptions) {
  const { client, close: stopAsking } = adminClient(url, credentials);
  const answers = (path: string) =>
    client.send('GET', path, { timeoutMs: PROBE_TIMEOUT_MS }).then(
      ({ status }) => status === 200,
      () => false,
    );
  const stopListening = onAbort(signal, stopAsking);
  void program.ended.then(stopAsking);
  try {
    for (const path of READY_PATHS) await untilReady(program, () => answers(path), signal);
  } finally {
    stopListening();
    stopAsking();
  }
}

/** Resolves when the server is ready. A failed start leaves no process. */
export async function startApiServer(path: string, options: ApiServerOptions): Promise<ApiServer> {
  // Not every version has the gate.
  let gates = [`--feature-gates=WatchList=${options.hasWatchList}`];
  // Much of a start is garbage collection, while the heap grows from nothing.
  const env = { GOGC: '200', ...options.env };
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    const args = [...flags(port, options), ...gates, ...options.extraFlags];
    const program = startProgram(path, args, { ...options, env });
    const server = { url: `https://127.0.0.1:${port}`, program };
    try {
      await untilServing(server, options);
      return server;
    } catch (error) {
      await program.close();
      const reason = explain(error);
      if (gates.length > 0 && /feature gate:? WatchList/.test(reason)) gates = [];
      // The port was free when we looked, but anyone could take it before the server did.
      else if (!reason.includes('address already in use') || attempt >= MAX_ATTEMPTS) throw error;
    }
  }
}
