import type { Duplex } from 'node:stream';

/** A `net.Socket` is one. */
export type CountedStream = Duplex & { readonly bytesRead: number; readonly bytesWritten: number };

/** A TCP connection from the laptop to the cluster, or one that comes in. It is told of once, when its fate is known. */
export type Connection = {
  readonly direction: 'out' | 'in';
  /** As the caller dialled it, such as `db.shop.svc:5432`. */
  readonly destination: string;
  /** Where it was led, such as `Pod shop/db-0:5432` or `127.0.0.1:9443`. */
  readonly ledTo?: string | undefined;
} & (
  | {
      /** Our end of the way to the destination. Its bytes, its error and its close are the connection's. */
      readonly stream: CountedStream;
    }
  | { readonly refusal: string }
);
