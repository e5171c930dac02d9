import { IncomingMessage } from 'node:http';
import { PassThrough, type Readable } from 'node:stream';
import type { ApiRequest } from '../kube/handler.js';
import type { Hangup } from '../kube/hangup.js';
import { endToEndHeaders } from '../kube/headers.js';
import { parseRequestInfo } from '../kube/request-info.js';

const LOCAL_HEADERS = new Set(['host', 'authorization', 'content-length', 'expect']);

function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

/**
 * Node hands every request with an `Upgrade` header over as a raw socket, its body unparsed. Java and curl
 * offer h2c or TLS on ordinary calls, so this makes Node decline those offers, and any other that has a body.
 */
export class IncomingCall extends IncomingMessage {
  declare private offersUpgrade: boolean;

  get upgrade(): boolean {
    if (!this.offersUpgrade) return false;
    return (
      this.method === 'CONNECT' || (!/^(?:h2c$|TLS\/)/.test(this.headers.upgrade ?? '') && !hasBody(this))
    );
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
}

/** Destroying the message itself would close the connection before our answer is on it. */
export function detachBody(incoming: IncomingMessage): Readable | undefined {
  if (!hasBody(incoming)) return undefined;
  const body = incoming.pipe(new PassThrough());
  return body.on('error', () => {}).on('close', () => incoming.unpipe(body).resume());
}

export function toApiRequest(
  incoming: IncomingMessage,
  hangup: Hangup,
  body?: Readable,
  upgrade?: string,
): ApiRequest {
  const { method = '', url: target = '' } = incoming;
  const length = body && incoming.headers['content-length'];
  return {
    method,
    target,
    headers: endToEndHeaders(incoming.rawHeaders, LOCAL_HEADERS),
    body,
    streamLength: length ? Number(length) : undefined,
    upgrade,
    info: parseRequestInfo(method, target),
    hangup,
  };
}
