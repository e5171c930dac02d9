// undici's index takes three times as long to import, and replaces the process's global dispatcher.
declare module 'undici/lib/dispatcher/client.js' {
  import type { Duplex } from 'node:stream';
  import { Client as PublicClient } from 'undici';

  /** undici's own types ask for a Socket, but it works on any Duplex. */
  type Connector = (_: unknown, done: (error: Error | null, socket?: Duplex) => void) => void;

  export default class Client extends PublicClient {
    constructor(origin: string, options: Omit<PublicClient.Options, 'connect'> & { connect: Connector });
  }
}
