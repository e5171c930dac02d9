import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { freePort } from '../src/base/loopback.js';
import { createAuthority } from '../src/base/pki/authority.js';
import { afterRun, tempFolder } from '../test/support/cleanup.js';
import { type Endpoint, firstAnswer, kubeconfigFor, launchNginx } from './programs.js';

const PREFIX = '/k8s/clusters/c-m-bench';
const TOKEN = 'bench';

export const SMALL = '/api/v1/namespaces/default/configmaps/small';
export const LARGE = '/api/v1/namespaces/default/pods';
export const WATCH = '/api/v1/namespaces/default/services?watch=true';

export interface Front extends Required<Omit<Endpoint, 'http2'>> {
  caFile: string;
  kubeconfig: string;
  port: number;
  at(port: number): Front;
  /** Sends an event of 1 KB to every open watch. */
  sendEvent(): void;
}

const padded = (bytes: number) => JSON.stringify({ padding: 'x'.repeat(bytes - 14) });

async function startWatchSource() {
  const watches = new Set<ServerResponse>();
  const server = createServer({ noDelay: true }, (_, watch) => {
    watches.add(watch.on('close', () => watches.delete(watch)));
    watch.writeHead(200, { 'content-type': 'application/json' }).write(`${padded(1000)}\n`);
  });
  await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }), 'listening');
  afterRun(() => server.close().closeAllConnections());
  return {
    port: (server.address() as AddressInfo).port,
    sendEvent: () => watches.forEach((watch) => watch.write(`${padded(1000)}\n`)),
  };
}

/** nginx with TLS and a prefix, because it takes the least from the cores that the proxies need. */
export async function startFront({ http2 }: { http2: boolean }) {
  const [authority, port, source] = await Promise.all([
    createAuthority('bench'),
    freePort(),
    startWatchSource(),
  ]);
  const ca = authority.cert;
  const folder = tempFolder({
    ...(await authority.issueServer(['127.0.0.1'])),
    ca,
    small: padded(2000),
    large: padded(20_000_000),
  });
  const review = JSON.stringify({ status: { resourceRules: [], nonResourceRules: [] } });
  launchNginx(`default_type application/json; open_file_cache max=10;
    server {
      listen 127.0.0.1:${port} ssl ${http2 ? 'http2' : ''} backlog=4096;
      ssl_certificate "${folder}/cert"; ssl_certificate_key "${folder}/key";
      if ($http_authorization != "Bearer ${TOKEN}") { return 401; }
      location = ${PREFIX}/version { return 200 '{}'; }
      location ${PREFIX}/apis/authorization.k8s.io/ { return 201 '${review}'; }
      location = ${PREFIX}${SMALL} { alias "${folder}/small"; }
      location = ${PREFIX}${LARGE} { alias "${folder}/large"; }
      location = ${PREFIX}${WATCH.split('?')[0]} {
        proxy_pass http://127.0.0.1:${source.port}; proxy_http_version 1.1; proxy_buffering off;
      }
    }`);
  /** The front as it is reached at a port, its own or a relay's. */
  function at(reachedAt: number): Front {
    const [url, caFile] = [`https://127.0.0.1:${reachedAt}${PREFIX}`, join(folder, 'ca')];
    const kubeconfig = kubeconfigFor({ url, ca, token: TOKEN });
    return { url, ca, token: TOKEN, caFile, kubeconfig, port, at, sendEvent: source.sendEvent };
  }
  await firstAnswer(() => ({ url: `https://127.0.0.1:${port}${PREFIX}`, ca, token: TOKEN }));
  return at(port);
}
