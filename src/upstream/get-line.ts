import { HTTPParser } from 'node:_http_common';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { Duplex } from 'node:stream';
import { MAX_HEAD_BYTES } from '../kube/headers.js';
import { endOfTurn } from '../kube/turn.js';
import {
  closedEarly,
  IDLE_MS,
  type LineClient,
  type MakeClient,
  type Outgoing,
  type Receiver,
} from './line.js';

function headOf({ path, headers }: Outgoing, host: string): string {
  let head = `GET ${path} HTTP/1.1\r\nhost: ${host}\r\n`;
  for (let index = 0; index < headers.length; index += 2) {
    const [name, value] = [headers[index]!, headers[index + 1]!];
    validateHeaderName(name);
    validateHeaderValue(name, value);
    head += `${name}: ${value}\r\n`;
  }
  return `${head}\r\n`;
}

/**
 * Sends GETs that have no body, which is most calls and every watch, and reads the answers with Node's own
 * parser. With undici, small calls and the start miss their targets: see docs/performance.md.
 */
class GetClient implements LineClient {
  readonly #host: string;
  readonly #open: () => Promise<Duplex>;
  #socket: Duplex | undefined;
  #receiver: Receiver | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(origin: string, open: () => Promise<Duplex>) {
    this.#host = new URL(origin).host;
    this.#open = open;
  }

  dispatch(request: Outgoing, receiver: Receiver): void {
    const head = headOf(request, this.#host);
    this.#receiver = receiver;
    const send = (socket: Duplex) => {
      this.#closeAfter(request.headersTimeout);
      socket.write(head, 'latin1');
    };
    if (!this.#socket?.writable) this.#socket = undefined;
    // Also an open connection is written to later, with the others of this turn.
    Promise.resolve(this.#socket ?? this.#open().then((socket) => this.#listenTo(socket))).then(
      (socket) => (this.#receiver === receiver ? send(socket) : socket.destroy()),
      (error: Error) => receiver.onError(error),
    );
  }

  destroy(): void {
    this.#receiver = undefined;
    this.#socket?.destroy();
  }

  /** One timer limits the wait for a head, and then the time that the connection lies idle. */
  #closeAfter(milliseconds: number): void {
    clearTimeout(this.#timer);
    if (milliseconds > 0) this.#timer = setTimeout(this.#expire, milliseconds).unref();
  }

  readonly #expire = () => this.#socket?.destroy(this.#receiver && new Error('it timed out'));

  #listenTo(socket: Duplex): Duplex {
    const parser = this.#parserFor(socket);
    const arrived: Buffer[] = [];
    const parse = () => {
      for (const chunk of arrived.splice(0)) {
        const result = parser.execute(chunk);
        if (result instanceof Error) return this.#fail(socket, result);
      }
    };
    socket.on('data', (bytes: Buffer) => {
      if (arrived.push(bytes) === 1) void endOfTurn().then(parse);
    });
    socket.on('end', () => {
      parse();
      // An answer with no length ends with its connection.
      if (!socket.destroyed) parser.finish();
      socket.destroy();
    });
    socket.on('close', () => {
      parse();
      parser.close();
      this.#fail(socket, socket.errored ?? closedEarly());
    });
    return (this.#socket = socket);
  }

  /** A connection that has been replaced may still report, and must not reach the new one's caller. */
  #receiverOn(socket: Duplex): Receiver | undefined {
    return socket === this.#socket ? this.#receiver : undefined;
  }

  #fail(socket: Duplex, error: Error): void {
    const receiver = this.#receiverOn(socket);
    socket.destroy(error);
    if (socket !== this.#socket) return;
    this.#socket = this.#receiver = undefined;
    this.#closeAfter(0);
    receiver?.onError(error);
  }

  #parserFor(socket: Duplex): HTTPParser {
    const parser = new HTTPParser();
    parser.initialize(HTTPParser.RESPONSE, {}, MAX_HEAD_BYTES);
    const resume = () => socket.resume();
    let manyHeaders: string[] = [];
    let isFinal = false;
    let isReusable = false;

    parser[HTTPParser.kOnHeaders] = (headers) => manyHeaders.push(...headers);
    parser[HTTPParser.kOnHeadersComplete] = (
      _major,
      _minor,
      headers,
      _method,
      _url,
      status,
      _text,
      _upgrade,
      keepsAlive,
    ) => {
      const receiver = this.#receiverOn(socket);
      isFinal = status >= 200;
      isReusable = keepsAlive;
      if (!receiver || status === 101)
        this.#fail(socket, new Error('it sent an answer that nobody asked for'));
      else if (isFinal) {
        this.#closeAfter(0);
        receiver.onHeaders(status, headers ?? manyHeaders.splice(0), resume);
      }
      return 0;
    };
    parser[HTTPParser.kOnBody] = (chunk) => {
      if (this.#receiverOn(socket)?.onData(chunk) === false) socket.pause();
    };
    parser[HTTPParser.kOnMessageComplete] = () => {
      const receiver = this.#receiverOn(socket);
      manyHeaders = [];
      if (!receiver || !isFinal) return;
      this.#receiver = undefined;
      if (isReusable) this.#closeAfter(IDLE_MS);
      else socket.destroy();
      if (socket.isPaused()) resume();
      receiver.onComplete();
    };
    return parser;
  }
}

export const getClient: MakeClient = (origin, open) => new GetClient(origin, open);
