import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type IncomingMessage, request, type RequestListener, type RequestOptions } from 'node:http';
import { createServer } from 'node:https';
import { connect, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { type ProxyOptions, startProxy } from '../../src/index.js';
import { MAX_HEAD_BYTES } from '../../src/kube/headers.js';
import { afterTest, closeAfterTest } from './cleanup.js';
import { configFor, listenForTest, save, serving } from './far-end.js';
import { keptLog } from './log.js';
import { jsonClient, sharedSandbox } from './sandbox.js';

export const PREFIX = '/k8s/clusters/c-m-abc';

/** A client on Node's own HTTP that sends targets and headers exactly as given. */
export function plainClient(url: string) {
  const start = (path: string, options: RequestOptions = {}) => {
    const call = request(url, { path, agent: false, maxHeaderSize: MAX_HEAD_BYTES, ...options });
    afterTest(() => call.destroy());
    return call.on('error', () => {});
  };
  const open = async (
    path: string,
    options?: RequestOptions,
    body?: Buffer | string,
  ): Promise<IncomingMessage> => (await once(start(path, options).end(body), 'response'))[0];
  async function send(...call: Parameters<typeof open>) {
    const answer = await open(...call);
    const body = await buffer(answer);
    const { statusCode: status, headers, rawHeaders } = answer;
    return { status, headers, rawHeaders, body, json: () => JSON.parse(body.toString()) };
  }
  /** Writes bytes on a new connection. */
  function raw(bytes: string | Buffer): Socket {
    const socket = connect({ port: Number(new URL(url).port), host: '127.0.0.1', allowHalfOpen: true });
    afterTest(() => socket.destroy());
    socket.write(bytes, 'latin1');
    return socket;
  }
  return { url, start, open, send, raw };
}

/** A scripted server under a prefix, for what a real one will not do on demand. `seen` leaves out `/version`. */
export async function scriptedCluster(
  answer: RequestListener = (_, response) => response.end('{}'),
  prefix = PREFIX,
) {
  const seen: IncomingMessage[] = [];
  const server = createServer({ ...serving, maxHeaderSize: 2 * MAX_HEAD_BYTES }, (incoming, response) => {
    if (incoming.url!.endsWith('/version')) return response.end('{}');
    seen.push(incoming);
    return answer(incoming, response);
  });
  server.maxHeadersCount = 0;
  const origin = `https://127.0.0.1:${await listenForTest(server)}`;
  return { server, origin, seen, kubeconfig: save(configFor(origin + prefix, { token: 'upstream-secret' })) };
}

/** The same behind a proxy that needs no token. */
export async function scripted(answer?: RequestListener, options: ProxyOptions = {}, prefix = PREFIX) {
  const cluster = await scriptedCluster(answer, prefix);
  const proxy = closeAfterTest(
    await startProxy({ kubeconfig: cluster.kubeconfig, secure: false, rejectPaths: '', ...options }),
  );
  return { ...cluster, proxy, ...plainClient(proxy.cluster().url) };
}

export function endpointOf(kubeconfigPath: string, index = 0) {
  const { clusters, users } = JSON.parse(readFileSync(kubeconfigPath, 'utf8'));
  const { server: url, 'certificate-authority-data': ca } = clusters[index].cluster;
  return { url, ca: atob(ca), token: users[index].user.token };
}

/** A client that has nothing but a kubeconfig that we wrote. */
export const clientOf = (kubeconfigPath: string, index = 0) => jsonClient(endpointOf(kubeconfigPath, index));

/** A proxy for the shared sandbox, `c-m-east` by default. */
export async function sandboxProxy(options: ProxyOptions = {}) {
  const { lines: log, logger } = keptLog();
  const { kubeconfigPath: kubeconfig } = await sharedSandbox();
  const proxy = closeAfterTest(await startProxy({ kubeconfig, logger, ...options }));
  return { proxy, log, api: clientOf(proxy.kubeconfigPath) };
}

export const configMaps = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
export const configMap = (name: string, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});
