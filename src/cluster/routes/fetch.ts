import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import { MIB } from '../../base/files/text.js';
import { readBody } from '../../kube/body.js';
import { startAttempt } from './attempt.js';
import { addressOf, directDial, type Role, unreachable } from './dial.js';
import { chooseProxy } from './proxy-choice.js';
import { throughProxy } from './proxy.js';
import { TlsClient } from './tls.js';

const TIMEOUT_MS = 30_000;

export interface FetchSettings {
  readonly role: Role;
  readonly authorities: readonly string[] | undefined;
  readonly extraAuthorities: readonly string[];
  readonly ignoreProxyEnv: boolean | undefined;
  readonly signal: AbortSignal;
}

/** A POST. */
export interface FetchRequest {
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string;
}

export interface Fetched {
  readonly status: number;
  readonly location: string | undefined;
  readonly body: string;
}

/** A connection from this machine to a server that is not the cluster, by kubectl's proxy rules. */
export async function connectTo(url: URL, settings: FetchSettings): Promise<Socket> {
  const { role, authorities, extraAuthorities, signal } = settings;
  const address = addressOf(url);
  const proxy = chooseProxy(url, { env: settings.ignoreProxyEnv ? {} : process.env });
  const direct = directDial(0);
  const dial = proxy ? throughProxy(direct, proxy, new TlsClient({ extraAuthorities }), false) : direct;
  const attempt = startAttempt(signal);
  const plain = await dial(address, role, attempt);
  const tls = url.protocol === 'https:' && new TlsClient({ authorities, extraAuthorities });
  return tls ? tls.secure(plain, address, role, attempt) : plain;
}

/** One small request on such a connection. */
export async function fetchOnce(url: URL, settings: FetchSettings, post?: FetchRequest): Promise<Fetched> {
  const { role, signal } = settings;
  const socket = await connectTo(url, settings);
  const call = request({
    method: post ? 'POST' : 'GET',
    path: url.pathname + url.search,
    headers: { Host: url.host, Accept: 'application/json', 'User-Agent': 'kdevproxy', ...post?.headers },
    createConnection: () => socket,
    signal,
  });
  const timer = setTimeout(
    () => call.destroy(new Error(`no answer within ${TIMEOUT_MS / 1000} s`)),
    TIMEOUT_MS,
  );
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      call.on('response', resolve).on('error', reject).end(post?.body);
    });
    const body = (await readBody(response, MIB)).toString();
    return { status: response.statusCode ?? 0, location: response.headers.location, body };
  } catch (cause) {
    throw unreachable(addressOf(url), role, cause);
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}
