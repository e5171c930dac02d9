import type { Socket } from 'node:net';
import type { Duplex, Readable } from 'node:stream';
import type { RawHeaders } from './headers.js';
import type { RequestInfo } from './request-info.js';

/** A Buffer is a body that is already whole, and so can be looked at or sent again for free. */
export type Body = Buffer | Readable;

export interface ApiRequest {
  readonly method: string;
  /** Path and query exactly as the client spelled them, without the cluster's prefix. */
  readonly target: string;
  /** End-to-end headers. The caller's `Host`, `Authorization` and `Content-Length` are gone. */
  readonly headers: RawHeaders;
  readonly body?: Body | undefined;
  /** The length of a streamed `body`, when the caller announced it. */
  readonly streamLength?: number | undefined;
  /** The protocol that the caller wants to switch to. */
  readonly upgrade?: string | undefined;
  readonly info: RequestInfo;
  /** Aborted when the caller leaves before its answer is complete. */
  readonly signal: AbortSignal;
  /** The connection that the call came on. Our own calls have none. */
  readonly socket?:
    | Partial<Pick<Socket, 'localAddress' | 'localPort' | 'remoteAddress' | 'remotePort'>>
    | undefined;
}

export interface ApiResponse {
  readonly status: number;
  /** End-to-end headers. A layer that changes the body uses `withBody`, which corrects them. */
  readonly headers: RawHeaders;
  /** A stream that was cut upstream is destroyed, never ended. Whoever drops a stream destroys it. */
  readonly body: Body;
  /** The raw connection, after status 101. It is paused, and so may a body be. */
  readonly tunnel?: Duplex | undefined;
  /** Served warm: its objects came from the proxy's memory, and only what changed crossed the link. */
  readonly cached?: boolean | undefined;
}

/** Resolves when the response head is known. Rejects when there is no answer to give. */
export type Handler = (request: ApiRequest) => Promise<ApiResponse>;

/** A handler throws this to leave a call without an answer, as a lost connection would. */
export class DroppedCall extends Error {}

/** Whether the caller hears nothing of this failure. */
export const goesUnanswered = ({ signal }: Pick<ApiRequest, 'signal'>, error: unknown): boolean =>
  signal.aborted || error instanceof DroppedCall;

export type Layer = (next: Handler) => Handler;

/** The first layer sees a request first. A feature that is off is `undefined` and costs nothing. */
export function chain(layers: readonly (Layer | undefined)[], last: Handler): Handler {
  return layers.reduceRight<Handler>((next, layer) => layer?.(next) ?? next, last);
}
