// For a child that has no network namespace: a proxy for HTTP clients, which passes on all that is not the cluster's.
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { isIP } from 'node:net';
import { type Duplex, finished, pipeline } from 'node:stream';
import type { Address } from '../../base/address.js';
import { explain } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import type { Environment } from '../../base/processes/programs.js';
import { startAttempt } from '../../cluster/routes/attempt.js';
import { addressOf, directDial } from '../../cluster/routes/dial.js';
import { chooseProxy } from '../../cluster/routes/proxy-choice.js';
import { throughProxy } from '../../cluster/routes/proxy.js';
import { TlsClient } from '../../cluster/routes/tls.js';
import { listen } from '../../http/listener/listen.js';
import { endToEndHeaders } from '../../kube/headers.js';
import type { Run } from '../feature.js';
import type { Admit } from './admit.js';
import type { Dialer } from './dialer.js';
import { join } from './links.js';
import { isClusterOnly, MAX_ALIASES } from './names.js';

const ROLE = { name: 'the server', hint: 'This call came through the proxy of --cluster-network.' };

/** `proxyHeaders` are there if the connection ends at the user's own proxy, which wants the whole URL. */
interface Way {
  readonly far: Duplex;
  readonly proxyHeaders?: readonly string[];
}

/** The way that the child would have taken by its own variables. */
async function toOutside(url: URL, address: Address, env: Environment): Promise<Way> {
  const [direct, attempt] = [directDial(0), startAttempt(new AbortController().signal)];
  const proxy = chooseProxy(url, { env });
  if (proxy?.scheme === 'http' && url.protocol === 'http:') {
    const pair = proxy.login && Buffer.from(`${proxy.login.user}:${proxy.login.password.reveal()}`);
    const proxyHeaders = pair ? ['Proxy-Authorization', `Basic ${pair.toString('base64')}`] : [];
    return { far: await direct({ host: proxy.host, port: proxy.port }, ROLE, attempt), proxyHeaders };
  }
  const dial = proxy ? throughProxy(direct, proxy, new TlsClient({ extraAuthorities: [] }), false) : direct;
  return { far: await dial(address, ROLE, attempt) };
}

/** Gives the proxy's URL. */
export async function openHttpProxy(
  dialer: Dialer,
  namespace: string,
  admit: Admit,
  run: Run,
): Promise<string> {
  async function reach(url: URL, { host, port }: Address, aliasesLeft = MAX_ALIASES): Promise<Way> {
    const records = isIP(host) ? { addresses: [host] } : await dialer.resolve(host, namespace);
    if (records?.alias && aliasesLeft > 0) return reach(url, { host: records.alias, port }, aliasesLeft - 1);
    if (!records && isClusterOnly(host)) throw new Error(`the cluster does not know the name ${host}`);
    const address = { host: records?.addresses?.[0] ?? host, port };
    const dial = isIP(address.host) ? await dialer.route(address, namespace) : undefined;
    return dial ? { far: await dial() } : toOutside(url, address, await run.userEnvironment());
  }

  const admitted = new WeakSet<object>();
  async function wayFor({ socket }: IncomingMessage, target: string): Promise<Way> {
    if (!admitted.has(socket) && !(await admit(socket))) throw new Error('this proxy is not for other users');
    admitted.add(socket);
    const url = new URL(target);
    return reach(url, addressOf(url));
  }

  async function passOn(call: IncomingMessage, answer: ServerResponse): Promise<void> {
    const { method, url = '' } = call;
    if (!url.startsWith('http://')) throw new Error('this is a proxy, and takes only whole http:// URLs');
    const { far, proxyHeaders } = await wayFor(call, url);
    const path = proxyHeaders ? url : url.replace(/^http:\/\/[^/?]*\/?/, '/');
    const framing = call.headers['transfer-encoding'] ? ['Transfer-Encoding', 'chunked'] : [];
    const headers = [...endToEndHeaders(call.rawHeaders), ...framing, ...(proxyHeaders ?? [])];
    // The caller may have left already.
    finished(answer, () => far.destroy());
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      call.pipe(request({ method, path, headers, createConnection: () => far }, resolve).on('error', reject));
    });
    pipeline(response, answer.writeHead(response.statusCode!, endToEndHeaders(response.rawHeaders)), ignore);
  }

  const server = createServer({ requestTimeout: 0, noDelay: true }, (call, answer) => {
    passOn(call, answer).catch((error: unknown) =>
      answer.writeHead(502, { 'Content-Type': 'text/plain' }).end(`kdevproxy: ${explain(error)}\n`),
    );
  });
  server.on('connect', (call, caller, early) => {
    caller.on('error', ignore).unshift(early);
    wayFor(call, `https://${call.url}`).then(
      ({ far }) => {
        caller.write('HTTP/1.1 200 OK\r\n\r\n');
        join(call.socket, far);
      },
      (error: unknown) =>
        caller.resume().end(`HTTP/1.1 502 Bad Gateway\r\n\r\nkdevproxy: ${explain(error)}\n`),
    );
  });
  return `http://${run.cleanup.use(await listen(server, { host: '127.0.0.1', port: 0 }, run.logger)).address}`;
}
