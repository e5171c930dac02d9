import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../test/support/cleanup.js';
import { CLI, ROOT } from '../test/support/processes.js';
import type { Front } from './front.js';
import { type Endpoint, launch, launchNginx } from './programs.js';

/** `endpoint` may throw until the program is up. */
export type Contender = (
  front: Pick<Front, 'url' | 'caFile' | 'token' | 'kubeconfig'>,
  port: number,
) => ReturnType<typeof launch> & { endpoint(): Endpoint };

export const PEER = 'kubectl proxy';

const plain = (port: number) => ({ endpoint: () => ({ url: `http://127.0.0.1:${port}` }) });

/** `run` and `serve --secure` take the same path: TLS, the token and the call log. Go's clients use HTTP/2 there. */
const secure =
  (http2: boolean, ...flags: string[]): Contender =>
  ({ kubeconfig }, port) => {
    const written = join(tempFolder(), 'kubeconfig');
    const endpoint = () => {
      const { clusters, users } = JSON.parse(readFileSync(written, 'utf8'));
      const { server: url, 'certificate-authority-data': ca } = clusters[0].cluster;
      return { url, ca: atob(ca), token: users[0].user.token, http2 };
    };
    return {
      ...launch(CLI, [
        'serve',
        `-p${port}`,
        '--kubeconfig',
        kubeconfig,
        '--write-kubeconfig',
        written,
        ...flags,
      ]),
      endpoint,
    };
  };

export const CONTENDERS: Record<string, Contender> = {
  serve: ({ kubeconfig }, port) => ({
    ...launch(CLI, ['serve', `-p${port}`, '--kubeconfig', kubeconfig]),
    ...plain(port),
  }),
  'serve, DISABLE_HTTP2': ({ kubeconfig }, port) => ({
    ...launch('env', ['DISABLE_HTTP2=1', CLI, 'serve', `-p${port}`, '--kubeconfig', kubeconfig]),
    ...plain(port),
  }),
  [PEER]: ({ kubeconfig }, port) => ({
    ...launch('kubectl', ['proxy', '--append-server-path', `--port=${port}`, '--kubeconfig', kubeconfig]),
    ...plain(port),
  }),
  'http-proxy': ({ url, caFile, token }, port) => ({
    ...launch('node', [`${ROOT}bench/http-proxy.js`, String(port), url, caFile, token]),
    ...plain(port),
  }),
  nginx: ({ url, token }, port) => ({
    ...launchNginx(`upstream front { server ${new URL(url).host}; keepalive 64; keepalive_requests 100000000; }
      server {
        listen 127.0.0.1:${port} backlog=4096;
        location / {
          proxy_pass https://front${new URL(url).pathname}/; proxy_http_version 1.1;
          proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
          proxy_set_header Connection ""; proxy_set_header Authorization "Bearer ${token}";
        }
      }`),
    ...plain(port),
  }),
  "run's path": secure(false),
  "run's path, HTTP/2": secure(true),
  'all features': secure(
    false,
    '--record=calls.jsonl',
    '--inspect',
    '--rbac-out=role.yaml',
    '--dry-run',
    '--write-namespace=default',
    '--fault=status=409,verb=update',
  ),
};
