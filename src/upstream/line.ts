import type { Duplex, Readable } from 'node:stream';

/** Below the 60 s after which common load balancers drop an idle connection. */
export const IDLE_MS = 30_000;

export const closedEarly = (): Error => Object.assign(new Error('other side closed'), { code: 'ECONNRESET' });

/** A request as it goes on the wire. The names are undici's. */
export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: string[];
  readonly body: Buffer | Readable | undefined;
  readonly upgrade: string | undefined;
  /** Milliseconds to wait for the head of the answer; 0 is for ever. */
  readonly headersTimeout: number;
  readonly reset: boolean | undefined;
}

/** Hears one answer. These are undici's older callbacks, because only they give the headers as they were sent. */
export interface Receiver {
  onConnect(abort: (error: Error) => void): void;
  onHeaders(status: number, headers: (Buffer | string)[], resume: () => void): boolean;
  /** `false` pauses the connection until `resume`. */
  onData(chunk: Buffer): boolean;
  onComplete(): void;
  onUpgrade(status: number, headers: (Buffer | string)[] | null, tunnel: Duplex): void;
  onError(error: Error): void;
}

/** Speaks HTTP/1.1 on one connection, which it opens on demand, for one request at a time. */
export interface LineClient {
  dispatch(request: Outgoing, receiver: Receiver): unknown;
  destroy(): unknown;
}

export type MakeClient = (origin: string, open: () => Promise<Duplex>) => LineClient;
