import { onAbort } from '../base/abort.js';
import { explain } from '../base/errors.js';
import { freePort } from '../base/loopback.js';
import { adminClient } from './client.js';
import { CREDENTIAL_FLAGS, type Credentials } from './credentials.js';
import { ETCD_URL, etcdPrefixOf } from './etcd.js';
import { type Program, type ProgramOptions, startProgram, untilReady } from './program.js';

const MAX_ATTEMPTS = 5;
const PROBE_TIMEOUT_MS = 5000;

/** The two that make what a seed holds. Each first sleeps for a second. */
const SLOW_CHECKS = ['rbac/bootstrap-roles', 'scheduling/bootstrap-system-priority-classes'];
const SEEDED_READYZ = `/readyz?${SLOW_CHECKS.map((name) => `exclude=poststarthook/${name}`).join('&')}`;

/** Controllers inside the API server make these, and no health check covers them. */
const FIRST_OBJECTS = [
  'default',
  'kube-system',
  'kube-public',
  'kube-node-lease',
  'default/services/kubernetes',
].map((path) => `/api/v1/namespaces/${path}`);

export interface ApiServerOptions extends ProgramOptions {
  readonly credentials: Credentials;
  readonly id: string;
  readonly hasWatchList: boolean;
  /** Whether etcd holds the roles and the like already, so that nobody need wait for the server to make them. */
  readonly isSeeded: boolean;
  readonly extraFlags: readonly string[];
  readonly signal: AbortSignal;
}

export interface ApiServer {
  readonly url: string;
  readonly program: Program;
  /** Its health checks can pass up to a second after it serves. */
  readonly untilHealthy: () => Promise<void>;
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

async function untilServed(
  paths: string[],
  url: string,
  program: Program,
  { credentials, signal }: ApiServerOptions,
) {
  const { client, close: stopAsking } = adminClient(url, credentials);
  const answers = (path: string) =>
    client.send('GET', path, { timeoutMs: PROBE_TIMEOUT_MS }).then(
      ({ status }) => status === 200,
      () => false,
    );
  const stopListening = onAbort(signal, stopAsking);
  void program.ended.then(stopAsking);
  try {
    for (const path of paths) await untilReady(program, () => answers(path), signal);
  } finally {
    stopListening();
    stopAsking();
  }
}

/** Resolves when the server serves all that a cluster has. A failed start leaves no process. */
export async function startApiServer(path: string, options: ApiServerOptions): Promise<ApiServer> {
  // Not every version has the gate.
  let gates = [`--feature-gates=WatchList=${options.hasWatchList}`];
  // Much of a start is garbage collection, while the heap grows from nothing.
  const env = { GOGC: '200', ...options.env };
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    const args = [...flags(port, options), ...gates, ...options.extraFlags];
    const program = startProgram(path, args, { ...options, env });
    const url = `https://127.0.0.1:${port}`;
    try {
      await untilServed(
        [options.isSeeded ? SEEDED_READYZ : '/readyz', ...FIRST_OBJECTS],
        url,
        program,
        options,
      );
      let healthy: Promise<void> | undefined;
      return {
        url,
        program,
        untilHealthy: () => (healthy ??= untilServed(['/readyz'], url, program, options)),
      };
    } catch (error) {
      await program.close();
      const reason = explain(error);
      if (gates.length > 0 && /feature gate:? WatchList/.test(reason)) gates = [];
      // The port was free when we looked, but anyone could take it before the server did.
      else if (!reason.includes('address already in use') || attempt >= MAX_ATTEMPTS) throw error;
    }
  }
}
