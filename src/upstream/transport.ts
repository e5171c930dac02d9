import { codeOf, explain, KdevproxyError } from '../base/errors.js';
import type { ApiRequest, ApiResponse, Handler } from '../kube/handler.js';
import { headerValue, withHeader } from '../kube/headers.js';
import { whyUnsafe } from '../kube/request-target.js';
import { unsafeTargetResponse } from '../kube/status.js';
import { serverOf, type ServerUrl } from '../kubeconfig/remote.js';
import { cutOverdueWatches, headTimeoutMs } from './deadlines.js';
import { exchange } from './exchange.js';
import { getClient } from './get-line.js';
import type { Outgoing } from './line.js';
import { localiseLinks } from './links.js';
import { type Connect, type Line, Pool } from './pool.js';

/** Finds out who answers on one connection, to which `send` is tied. A rejection closes it unused. */
export type ConnectionCheck = (send: Handler) => Promise<void>;

/** Speaks HTTP to one server, and is the only place where its prefix meets a request. */
export interface Transport {
  readonly handler: Handler;
  /** From now on, every connection passes `check` before it carries a call. */
  checkConnections(check: ConnectionCheck): void;
  /** Connections made so far take no new request. */
  retire(): void;
  close(): Promise<void>;
}

function outgoing(request: ApiRequest, { origin, basePath }: ServerUrl): Outgoing {
  const { method, body, streamLength, upgrade } = request;
  // Rancher refuses a WebSocket whose Origin differs from its Host.
  const hasOrigin = headerValue(request.headers, 'origin') !== undefined;
  const headers = hasOrigin ? withHeader(request.headers, 'origin', origin) : [...request.headers];
  if (body && !Buffer.isBuffer(body) && streamLength !== undefined) {
    headers.push('content-length', String(streamLength));
  }
  return {
    // Raw strings are joined: a URL parser would drop the prefix or respell the path.
    path: basePath + request.target,
    method,
    headers,
    body,
    upgrade,
    headersTimeout: headTimeoutMs(request),
    // undici would close the connection after a DELETE with a body, which client-go always sends.
    reset: method === 'DELETE' && !upgrade ? false : undefined,
  };
}

/** The server may close an idle connection just as we use it. Only a read is safe to send again. */
function mayResend({ method, body, upgrade }: ApiRequest, error: unknown): boolean {
  const wasClosed = /^(UND_ERR_SOCKET|ECONNRESET|EPIPE)$/.test(codeOf(error) ?? '');
  return wasClosed && (method === 'GET' || method === 'HEAD') && !body && !upgrade;
}

function noAnswer(cause: unknown, server: ServerUrl): KdevproxyError {
  if (cause instanceof KdevproxyError) return cause;
  return new KdevproxyError('UNREACHABLE', `no answer from ${serverOf(server)}: ${explain(cause)}`, {
    hint: 'Try again. If it keeps failing, run `kdevproxy doctor`.',
    cause,
  });
}

const loadUndici = async () => (await import('./undici-line.js')).undiciClient;
let undici: ReturnType<typeof loadUndici> | undefined;

export function createTransport(server: ServerUrl, connect: Connect): Transport {
  const pool = new Pool(server.origin, connect);

  let check: ConnectionCheck | undefined;

  async function checkLine(line: Line, ask: ConnectionCheck): Promise<void> {
    Object.assign(line, { isReserved: true, mayConnect: true });
    try {
      await ask(async (question) => {
        const answer = await exchange(pool, line, outgoing(question, server), question.hangup).catch(
          (error: unknown) => Promise.reject(noAnswer(error, server)),
        );
        line.checked = line.socket;
        return answer;
      });
      line.isReserved = false;
    } catch (error) {
      pool.drop(line);
      // The address now leads elsewhere, so the connections that are left prove nothing either.
      pool.retire();
      throw error;
    }
  }

  async function send(request: ApiRequest, isRepeat = false): Promise<ApiResponse> {
    const isPlainGet = request.method === 'GET' && !request.body && !request.upgrade;
    const kind = isPlainGet ? getClient : await (undici ??= loadUndici());
    const line = isRepeat ? pool.takeNew(kind) : pool.take(kind);
    const wasIdle = line.socket !== undefined;
    if (check) {
      const isChecked = line.socket?.writable && line.socket === line.checked;
      if (!isChecked) await checkLine(line, check);
      // A read may go on after a server that closes every connection has just passed.
      line.mayConnect = isPlainGet && !isChecked;
    }
    try {
      const response = await exchange(pool, line, outgoing(request, server), request.hangup);
      return await localiseLinks(request, response, server);
    } catch (error) {
      if (wasIdle && mayResend(request, error)) return send(request, true);
      throw noAnswer(error, server);
    }
  }

  return {
    // The listener has refused such targets already. This covers the calls that we make ourselves.
    handler: cutOverdueWatches((request) => {
      const reason = whyUnsafe(request.target);
      return reason ? Promise.resolve(unsafeTargetResponse(reason)) : send(request);
    }),
    checkConnections: (next) => void (check = next),
    retire: () => pool.retire(),
    close: async () => pool.close(),
  };
}
