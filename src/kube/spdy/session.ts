import { Duplex } from 'node:stream';
import { ignore } from '../../base/ignore.js';
import { type Frame, frameReader, frameWriter, MAX_FRAME_BYTES } from './frames.js';
import type { SpdyHeaders } from './headers.js';

/** With no flow control, a stream that holds more unread bytes than this stops the whole connection. */
const UNREAD_BYTES = 1024 * 1024;
const MAX_STREAMS = 20_000;
const NOTHING = Buffer.alloc(0);

export type Accept = (stream: Duplex, headers: SpdyHeaders) => void;

interface Open {
  readonly stream: Duplex;
  /** The peer will send no more. */
  hasEnded: boolean;
}

/**
 * The streams of one connection that has been upgraded to SPDY, for either side. A stream is a Duplex:
 * `end()` closes our half, and `destroy()` resets it. One that the peer resets ends after what it had sent,
 * because that is how Kubernetes closes them. One whose connection is lost closes without an end.
 */
export class SpdySession {
  readonly #connection: Duplex;
  readonly #accept: Accept | undefined;
  readonly #encode = frameWriter();
  readonly #streams = new Map<number, Open>();
  readonly #full = new Set<number>();
  #nextId = 1;
  #lastAccepted = 0;

  /** The server's side. Bytes that are not SPDY destroy the connection, on either side. */
  static serve(connection: Duplex, accept: Accept): SpdySession {
    return new SpdySession(connection, accept);
  }

  /** The client's side, unless `accept` is given. */
  constructor(connection: Duplex, accept?: Accept) {
    this.#connection = connection;
    this.#accept = accept;
    const read = frameReader((frame) => this.#hear(frame));
    connection
      .on('data', (chunk: Buffer) => {
        try {
          read(chunk);
        } catch {
          connection.destroy();
        }
      })
      .on('error', ignore)
      .on('end', () => connection.destroy())
      .on('close', () => {
        for (const [id, { stream, hasEnded }] of this.#streams) {
          if (hasEnded) this.#letDrain(id);
          else stream.destroy();
        }
      })
      .resume();
  }

  /** It can be written to at once: Kubernetes takes data that follows the request without a pause. */
  open(headers: SpdyHeaders): Duplex {
    const id = this.#nextId;
    this.#nextId += 2;
    this.#send({ type: 'open', id, headers, isLast: false });
    const stream = this.#add(id);
    return this.#connection.destroyed ? stream.destroy() : stream;
  }

  /** Keeps a load balancer from taking the connection for idle. */
  ping(): void {
    this.#send({ type: 'ping', id: this.#accept ? 2 : 1 });
  }

  /** Says so first: through the API server's WebSocket tunnel, a peer would notice only at its next ping. */
  close(): void {
    this.#send({ type: 'goodbye', id: this.#lastAccepted }, () => this.#connection.destroy());
  }

  #send(frame: Frame, sent: () => void = ignore): void {
    if (this.#connection.writable) this.#connection.write(this.#encode(frame), () => sent());
    else sent();
  }

  #add(id: number): Duplex {
    const send = (bytes: Buffer, isLast: boolean, sent: () => void): void => {
      if (!this.#streams.has(id)) return sent();
      if (bytes.length <= MAX_FRAME_BYTES) return this.#send({ type: 'data', id, bytes, isLast }, sent);
      send(bytes.subarray(0, MAX_FRAME_BYTES), false, () =>
        send(bytes.subarray(MAX_FRAME_BYTES), isLast, sent),
      );
    };
    const stream: Duplex = new Duplex({
      readableHighWaterMark: UNREAD_BYTES,
      read: () => this.#hasRoom(id),
      write: (bytes: Buffer, _, sent) => send(bytes, false, sent),
      final: (sent) => send(NOTHING, true, sent),
      destroy: (error, done) => {
        const isComplete = stream.writableFinished && this.#streams.get(id)?.hasEnded;
        if (this.#streams.delete(id) && !isComplete) this.#send({ type: 'reset', id });
        this.#hasRoom(id);
        done(error);
      },
    });
    this.#streams.set(id, { stream, hasEnded: false });
    return stream.on('error', ignore);
  }

  #hasRoom(id: number): void {
    if (this.#full.delete(id) && this.#full.size === 0) this.#connection.resume();
  }

  #receive(id: number, bytes: Buffer, isLast: boolean): void {
    const open = this.#streams.get(id);
    if (!open || open.hasEnded) return;
    if (bytes.length > 0 && !open.stream.push(bytes) && this.#streams.has(id)) {
      this.#full.add(id);
      this.#connection.pause();
    }
    if (!isLast) return;
    open.hasEnded = true;
    open.stream.push(null);
    this.#hasRoom(id);
  }

  /** Closes a stream once what has come is read. Writes to it go nowhere. */
  #letDrain(id: number): void {
    const stream = this.#streams.get(id)?.stream;
    this.#receive(id, NOTHING, true);
    this.#streams.delete(id);
    if (stream?.readableEnded) stream.destroy();
    else stream?.once('end', () => stream.destroy()).read(0);
  }

  #hear(frame: Frame): void {
    const { id } = frame;
    switch (frame.type) {
      case 'open':
        if (id <= this.#lastAccepted) throw new Error('stream ids must grow');
        this.#lastAccepted = id;
        if (!this.#accept || this.#streams.size >= MAX_STREAMS) return this.#send({ type: 'reset', id });
        this.#send({ type: 'reply', id, headers: new Map(), isLast: false });
        this.#accept(this.#add(id), frame.headers);
        return this.#receive(id, NOTHING, frame.isLast);
      case 'reply':
        return this.#receive(id, NOTHING, frame.isLast);
      case 'data':
        return this.#receive(id, frame.bytes, frame.isLast);
      case 'reset':
        return this.#letDrain(id);
      case 'goodbye':
        // Kubernetes reads no more after it has sent this.
        return void this.#connection.destroy();
      case 'ping':
        // A client's pings are odd. Those of our own kind are answers.
        if (id % 2 === (this.#accept ? 1 : 0)) this.#send(frame);
    }
  }
}
