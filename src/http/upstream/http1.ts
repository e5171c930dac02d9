import type { Socket } from 'node:net';
import { PassThrough } from 'node:stream';
import type { Client, Dispatcher } from 'undici';
import { explain } from '../../base/errors.js';
import { EMPTY_BODY } from '../../kube/body.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { endToEndHeaders, MAX_HEAD_BYTES } from '../../kube/headers.js';
import { CallNotTaken, type Connection, ConnectionLost } from './connection.js';
import { Exchange } from './exchange.js';

/** Below the 60 s after which common load balancers drop an idle connection. */
export const IDLE_MS = 30_000;

const CLIENT_OPTIONS = {
  maxHeaderSize: MAX_HEAD_BYTES,
  keepAliveTimeout: IDLE_MS,
  keepAliveMaxTimeout: IDLE_MS,
  keepAliveTimeoutThreshold: 1000,
  // An exchange keeps its own time, and a watch may be quiet for hours.
  headersTimeout: 0,
  bodyTimeout: 0,
};

const INTERIM_100 = /^(?:HTTP\/1\.1 100[^]*?\r\n\r\n)*/;

/** The parsed headers have lost their case and their order. */
const headersOf = ({ rawHeaders }: Dispatcher.DispatchController): string[] =>
  Array.isArray(rawHeaders) ? rawHeaders.map((part) => part.toString('latin1')) : [];

/**
 * An undici client that is tied to one socket, so that it cannot replace a connection that was checked with one that
 * was not. It carries one call at a time, and reports to `onIdle` when it can take the next.
 */
export class Http1Connection implements Connection {
  readonly #socket: Socket;
  readonly #host: string;
  readonly #onIdle: () => void;
  readonly #client: Client;
  #isBusy = false;
  #isRetired = false;
  #awaitsAnswer = false;

  /** undici is slow to import, and most clusters speak HTTP/2. */
  static async over(socket: Socket, host: string, onIdle: () => void): Promise<Http1Connection> {
    return new Http1Connection((await import('undici')).Client, socket, host, onIdle);
  }

  private constructor(Undici: typeof Client, socket: Socket, host: string, onIdle: () => void) {
    this.#socket = socket.on('readable', this.#skipContinue);
    this.#host = host;
    this.#onIdle = onIdle;
    // undici's own clock starts with the first call.
    const unused = setTimeout(() => this.retire(), IDLE_MS).unref();
    this.#client = new Undici(`http://${host}`, {
      ...CLIENT_OPTIONS,
      connect: (_, done) =>
        queueMicrotask(() => {
          clearTimeout(unused);
          if (socket.writable) done(null, socket);
          else done(new CallNotTaken('it closed the connection'), null);
        }),
    });
  }

  get isOpen(): boolean {
    return this.#socket.writable && !this.#isRetired;
  }

  send(request: ApiRequest): Promise<ApiResponse> {
    const { method, target: path, upgrade = null } = request;
    let flow: Dispatcher.DispatchController | undefined;
    const exchange = new Exchange(request, {
      resume: () => flow?.resume(),
      cancel: () => this.#socket.destroy(),
    });
    const { body = null } = request;
    const sent = body === null || Buffer.isBuffer(body) ? body : exchange.upload(body, new PassThrough());
    const headers = ['host', this.#host, ...request.headers];
    this.#isBusy = true;
    // Without `reset`, undici closes the connection after a DELETE with a body, which is how client-go deletes.
    this.#client.dispatch(
      { method, path, headers, body: sent, upgrade, reset: false },
      {
        onRequestStart: (controller) => {
          flow = controller;
          this.#awaitsAnswer = true;
        },
        onRequestUpgrade: (controller, status) => {
          const tunnel = this.#socket.off('readable', this.#skipContinue);
          exchange.endWith({ status, headers: headersOf(controller), body: EMPTY_BODY, tunnel });
        },
        onResponseStart: (controller, status) => {
          if (status >= 200) exchange.begin(status, endToEndHeaders(headersOf(controller)));
        },
        onResponseData: (controller, chunk) => exchange.addBody(chunk) || controller.pause(),
        onResponseEnd: () => {
          this.#isBusy = false;
          exchange.end();
          if (this.#isRetired) this.retire();
          else this.#onIdle();
        },
        onResponseError: (_, error) => {
          exchange.fail(error instanceof CallNotTaken ? error : new ConnectionLost(explain(error)));
          this.#socket.destroy();
        },
      },
    );
    return exchange.response;
  }

  retire(): void {
    this.#isRetired = true;
    if (!this.#isBusy) this.#socket.destroy();
  }

  /** Some gateways send `100 Continue` unasked. undici would fail the call, after the server has carried it out. */
  readonly #skipContinue = () => {
    const first: unknown = this.#awaitsAnswer && this.#socket.read();
    if (!Buffer.isBuffer(first)) return;
    const rest = first.subarray(INTERIM_100.exec(first.toString('latin1', 0, 512))?.[0].length);
    this.#awaitsAnswer = rest.length === 0;
    this.#socket.unshift(rest);
  };
}
