import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:http';
import { connect } from 'node:http2';
import { get as getSecure } from 'node:https';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { afterRun, tempFolder } from '../test/support/cleanup.js';

/** Where to send a request, and what it needs to get in. */
export interface Endpoint {
  url: string;
  ca?: string;
  token?: string;
  http2?: boolean;
}

export function kubeconfigFor({ url, ca, token }: Endpoint): string {
  const config = JSON.stringify({
    clusters: [{ name: 'bench', cluster: { server: url, 'certificate-authority-data': ca && btoa(ca) } }],
    users: [{ name: 'bench', user: { token } }],
    contexts: [{ name: 'bench', context: { cluster: 'bench', user: 'bench' } }],
    'current-context': 'bench',
  });
  return join(tempFolder({ config }), 'config');
}

/** Its output is thrown away, so that reading it costs the benchmark nothing. */
export function launch(command: string, args: string[], stderr: 'ignore' | 'inherit' = 'ignore') {
  const child = spawn(command, args, { stdio: ['ignore', 'ignore', stderr], cwd: tempFolder() });
  const ended = once(child, 'exit');
  const stop = () => (child.kill(), ended);
  afterRun(stop);
  return { pid: child.pid!, stop };
}

export function launchNginx(http: string) {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'scgi', 'uwsgi'].map(
    (kind) => `${kind}_temp_path tmp;`,
  );
  const user = process.getuid?.() === 0 ? 'user root root;' : '';
  const folder = tempFolder({
    'nginx.conf': `daemon off; master_process off; ${user} pid pid; events { worker_connections 8192; }
      http { access_log off; ${temporary.join(' ')} keepalive_requests 100000000; ${http} }`,
  });
  return launch('nginx', ['-p', folder, '-e', 'stderr', '-c', join(folder, 'nginx.conf')], 'inherit');
}

/** Opens calls as a client would: each on a connection of its own, or all on one of HTTP/2. */
export function clientOf({ url, ca, token, http2 }: Endpoint) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const options = { secureContext: ca && createSecureContext({ ca }), headers, agent: false };
  const session = http2 ? connect(url, { ca, maxSessionMemory: 1000 }).on('error', () => {}) : undefined;
  const opened: Readable[] = [];

  /** Resolves with the head of the answer. */
  async function open(path: string): Promise<Readable> {
    const stream = session?.request({ ':path': path, ...headers });
    const call = stream ?? (ca ? getSecure : get)(url + path, options);
    const [head] = await once(call, 'response', { signal: AbortSignal.timeout(60_000) });
    const status = head.statusCode ?? head[':status'];
    if (status !== 200) throw new Error(`${url}${path} answered ${status}`);
    opened.push((stream ?? head).on('error', () => {}));
    return opened.at(-1)!;
  }
  return { open, close: () => (session ? session.destroy() : opened.forEach((answer) => answer.destroy())) };
}

/** Asks every 5 ms: a ready line would not be comparable between programs. */
export async function firstAnswer(endpoint: () => Endpoint): Promise<Endpoint> {
  const deadline = Date.now() + 20_000;
  for (;;) {
    try {
      const client = clientOf(endpoint());
      await client.open('/version').finally(client.close);
      return endpoint();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(5);
    }
  }
}
