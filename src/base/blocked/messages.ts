export interface Guarded {
  /** Of the listening socket. */
  readonly descriptor: number;
  /** In PEM, if the server speaks TLS. */
  readonly tls: { readonly cert: string; readonly key: string } | undefined;
}

/** `awake` answers the watcher's question. */
export type ToWatcher = 'awake' | { readonly port: number; readonly guarded: Guarded | undefined };
