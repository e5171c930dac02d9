import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:http';
import { get as getSecure } from 'node:https';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterRun, tempFolder } from '../test/support/cleanup.js';

/** Where to send a request, and what it needs to get in. */
export interface Endpoint {
  url: string;
  ca?: string;
  token?: string;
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

/** Resolves with the head of the answer. */
export async function open({ url, ca, token }: Endpoint, path: string) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const [answer] = await once((ca ? getSecure : get)(url + path, { ca, headers, agent: false }), 'response');
  if (answer.statusCode !== 200) throw new Error(`${url}${path} answered ${answer.statusCode}`);
  return answer.on('error', () => {});
}

/** Asks every 5 ms: a ready line would not be comparable between programs. */
export async function firstAnswer(endpoint: () => Endpoint): Promise<Endpoint> {
  const deadline = Date.now() + 20_000;
  for (;;) {
    try {
      (await open(endpoint(), '/version')).resume();
      return endpoint();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(5);
    }
  }
}
