import { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';

type Done = (error?: Error | null) => void;

/**
 * A TLS connection for Node's HTTP server, which takes any Duplex. Given the socket itself, the server stops its parser
 * while an answer is going out, TLS goes on feeding it, and a write that follows a large answer fails as malformed.
 */
export class PlainStream extends Duplex {
  readonly localPort: number | undefined;
  readonly remotePort: number | undefined;
  readonly #socket: TLSSocket;

  constructor(socket: TLSSocket) {
    super({ allowHalfOpen: false });
    this.localPort = socket.localPort;
    this.remotePort = socket.remotePort;
    this.#socket = socket;
    socket.allowHalfOpen = true;
    socket.on('data', (chunk: Buffer) => this.push(chunk) || socket.pause());
    socket.on('end', () => this.push(null));
    socket.on('error', (error: Error) => this.destroy(error));
    socket.on('close', () => (socket.readableEnded && this.writableEnded) || this.destroy());
  }

  override _read(): void {
    this.#socket.resume();
  }

  /**
   * An answer's head and body go out as one TLS record. TLS reports each write a turn later, and waiting for that
   * would cost a tenth of the small calls.
   */
  override _writev(writes: { chunk: Buffer }[], done: Done): void {
    if (this.#socket.write(Buffer.concat(writes.map(({ chunk }) => chunk)))) done();
    else this.#socket.once('drain', done);
  }

  override _final(done: Done): void {
    this.#socket.end(done);
  }

  override _destroy(error: Error | null, done: Done): void {
    this.#socket.destroy();
    done(error);
  }
}
