import { timingSafeEqual } from 'node:crypto';
import type { Secret } from '../../base/secret.js';
import type { ApiResponse } from '../../kube/handler.js';
import { headerValue, headerValues, type RawHeaders } from '../../kube/headers.js';
import { statusResponse } from '../../kube/status.js';

export interface AdmissionRules {
  /** Judges a host name, in lower case and without its port. */
  readonly acceptsHost: (name: string) => boolean;
  readonly token: Secret | undefined;
}

/** Gives the refusal for a caller who may not come in. */
export type Admission = (headers: RawHeaders) => ApiResponse | undefined;

const AUTHORITY = /^(\[[\da-f:.]+\]|[^:/@[\]\s]+)(?::\d*)?$/;

function hostName(authority: string): string | undefined {
  return AUTHORITY.exec(authority.toLowerCase())?.[1];
}

function holdsToken(headers: RawHeaders, token: Buffer): boolean {
  const offered = Buffer.from(/^bearer +(.*)$/i.exec(headerValue(headers, 'authorization') ?? '')?.[1] ?? '');
  return offered.length === token.length && timingSafeEqual(offered, token);
}

/** `Host` and `Origin` are checked because a web page can make a browser call a local port. */
export function createAdmission({ acceptsHost, token }: AdmissionRules): Admission {
  const expected = token && Buffer.from(token.reveal());
  const accepts = (authority: string) => acceptsHost(hostName(authority) ?? '');

  return (headers) => {
    const hosts = headerValues(headers, 'host');
    if (hosts.length !== 1 || !accepts(hosts[0]!)) {
      return statusResponse(
        403,
        'the Host header does not name this machine. Call 127.0.0.1, or allow the name with --accept-hosts.',
      );
    }
    if (
      !headerValues(headers, 'origin').every((origin) => accepts(/^\w+:\/\/(.*)$/.exec(origin)?.[1] ?? ''))
    ) {
      return statusResponse(
        403,
        'the request comes from a page of a foreign Origin. Allow its host with --accept-hosts.',
      );
    }
    if (expected && !holdsToken(headers, expected)) {
      return statusResponse(
        401,
        'the local token is missing or wrong. Use the kubeconfig that this start of kdevproxy wrote.',
      );
    }
    return undefined;
  };
}
