import { validateHeaderValue } from 'node:http';
import { explain, KdevproxyError } from '../../base/errors.js';
import type { ApiRequest, ApiResponse, Handler } from '../../kube/handler.js';
import { headerValue, withHeader } from '../../kube/headers.js';
import { whyUnsafe } from '../../kube/request-target.js';
import { serverOf, type ServerUrl } from '../../kube/server-url.js';
import { unsafeTargetResponse } from '../../kube/status.js';
import { CallNotTaken, ConnectionLost, isPlainRead } from './connection.js';
import { cutOverdueWatches } from './deadlines.js';
import { localiseLinks } from './links.js';
import { type Connect, Pool } from './pool.js';
import { keepForReplay } from './replay.js';

/** A server that restarts, or recycles its connections, may turn a call away more than once. */
const MAX_TRIES = 10;

/** Finds out who answers on one connection, to which `send` is tied. A rejection closes it unused. */
export type ConnectionCheck = (send: Handler) => Promise<void>;

/** Speaks HTTP to one server, and is the only place where its prefix meets a request. */
export interface Transport {
  readonly handler: Handler;
  /** From now on, every connection passes `check` before it carries a call. */
  checkConnections(check: ConnectionCheck): void;
  /** From now on a connection stands ready for an upgrade. */
  expectUpgrades(): void;
  /** Connections made so far take no new request. */
  retire(): void;
  close(): Promise<void>;
}

function lengthOf({ method, body, streamLength }: ApiRequest): number | undefined {
  if (body) return Buffer.isBuffer(body) ? body.length : streamLength;
  return method === 'POST' || method === 'PUT' || method === 'PATCH' ? 0 : undefined;
}

function addressedTo({ origin, basePath }: ServerUrl, request: ApiRequest): ApiRequest {
  let { headers } = request;
  // Rancher refuses a WebSocket whose Origin differs from its Host.
  if (headerValue(headers, 'origin') !== undefined) headers = withHeader(headers, 'origin', origin);
  const length = lengthOf(request);
  if (length !== undefined) headers = withHeader(headers, 'content-length', String(length));
  // Node's HTTP/2 would drop such a header in silence. The error does not quote the value.
  for (let at = 0; at < headers.length; at += 2) validateHeaderValue(headers[at]!, headers[at + 1]!);
  // Raw strings are joined: a URL parser would drop the prefix or respell the path.
  return { ...request, target: basePath + request.target, headers };
}

function noAnswer(cause: unknown, server: ServerUrl): KdevproxyError {
  if (cause instanceof KdevproxyError) return cause;
  return new KdevproxyError('UNREACHABLE', `no answer from ${serverOf(server)}: ${explain(cause)}`, {
    hint: 'Try again. If it keeps failing, run `kdevproxy doctor`.',
    cause,
  });
}

/** The server may close a connection just as we use it. A write goes again only if it says that it never took it. */
async function sendThrough(pool: Pool, request: ApiRequest, tries = 1): Promise<ApiResponse> {
  const { body } = request;
  const kept = body && !Buffer.isBuffer(body) ? keepForReplay(body, request.streamLength) : undefined;
  try {
    return await pool.send(kept ? { ...request, body: kept.body } : request);
  } catch (error) {
    if (error instanceof ConnectionLost && isPlainRead(request) && tries === 1) {
      pool.closeIdle();
      return await sendThrough(pool, request, 2);
    }
    if (!(error instanceof CallNotTaken) || tries === MAX_TRIES) throw error;
    const again = Buffer.isBuffer(body) ? body : await kept?.whole();
    if (body && !again) throw error;
    return await sendThrough(pool, { ...request, body: again }, tries + 1);
  } finally {
    kept?.release();
  }
}

export function createTransport(server: ServerUrl, connect: Connect): Transport {
  const pool = new Pool(server.origin, connect);

  const handlerOn =
    (send: Handler): Handler =>
    async (request) => {
      // The listener has refused such targets already. This covers the calls that we make ourselves.
      const unsafe = whyUnsafe(request.target);
      if (unsafe) return unsafeTargetResponse(unsafe);
      try {
        return await localiseLinks(request, await send(addressedTo(server, request)), server);
      } catch (error) {
        throw noAnswer(error, server);
      }
    };

  return {
    handler: cutOverdueWatches(handlerOn((request) => sendThrough(pool, request))),
    checkConnections: (check) =>
      pool.checkConnections((connection) =>
        check(
          handlerOn((question) =>
            connection.isOpen
              ? connection.send(question)
              : Promise.reject(new Error('it closed the connection')),
          ),
        ),
      ),
    expectUpgrades: () => pool.expectUpgrades(),
    retire: () => pool.retire(),
    close: async () => pool.close(),
  };
}
