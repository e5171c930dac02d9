import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { abortForMany, onAbort } from '../../base/abort.js';
import { abortedError, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { mayGoUnawaited } from '../../base/waiting.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { type Connection, isPlainRead } from './connection.js';
import { Http1Connection, IDLE_MS } from './http1.js';
import { Http2Connection } from './http2.js';
import { type Protocol, protocolChooser } from './protocol.js';

/** Supplies the byte stream to the server, TLS included. */
export type Connect = (signal: AbortSignal, offerHttp2: boolean) => Promise<Socket>;

const MAX_IDLE = 128;
/** A little less than an unused connection lasts. */
const SPARE_MS = IDLE_MS - 2000;
/** Enough for the first connections to a small StatefulSet's Pods, which often start together. */
const SPARES_FOR_UPGRADES = 4;
/** An API server closes a connection now and then to spread its load, and after each rejected login. */
const MAX_OPENINGS = 2;

function closedAfterCheck(): KdevproxyError {
  return new KdevproxyError(
    'UNREACHABLE',
    "the write was not sent: the server closed the connection on which the cluster's UID was checked",
    { hint: 'Try again. If it keeps failing, turn keep-alive on in the proxy in front of the cluster.' },
  );
}

/** The connections to one server, as many as the calls need. Only one that has passed the check gets in. */
export class Pool {
  readonly #host: string;
  readonly #connect: Connect;
  readonly #protocolFor = protocolChooser();
  readonly #closing = abortForMany();
  readonly #sockets = new Set<Socket>();
  readonly #admitted = new Set<Connection>();
  #idle: Connection[] = [];
  #sessions: Http2Connection[] = [];
  #check: ((connection: Connection) => Promise<void>) | undefined;
  #generation = 0;
  readonly #offerHttp2: boolean;
  #serverHasHttp2: boolean;
  /** How many calls wait for one new connection. Until the server has shown what it speaks, all do. */
  #seatsEach: number;
  #opening: { readonly connection: Promise<Connection>; seatsLeft: number } | undefined;
  #mayOpenSpare = true;
  #renewal: NodeJS.Timeout | undefined;
  /** Those that are being opened for upgrades to come, oldest first. */
  readonly #coming = new Set<Promise<Connection>>();

  constructor(origin: string, connect: Connect) {
    this.#host = new URL(origin).host;
    this.#connect = connect;
    this.#serverHasHttp2 = this.#offerHttp2 = origin.startsWith('https:') && !process.env.DISABLE_HTTP2;
    this.#seatsEach = this.#offerHttp2 ? Infinity : 1;
  }

  send(request: ApiRequest): Promise<ApiResponse> {
    if (request.signal.aborted) return Promise.reject(abortedError());
    const protocol = this.#protocolFor(request);
    const response = this.#take(protocol)?.send(request) ?? this.#sendWhenOpen(request, protocol);
    if (request.upgrade && this.#renewal && this.#idle.length < SPARES_FOR_UPGRADES) this.#openForUpgrade();
    return response;
  }

  /** A rejection of `check` closes the connection unused. */
  checkConnections(check: (connection: Connection) => Promise<void>): void {
    this.#check = check;
    this.retire();
  }

  /** From now on HTTP/1.1 connections stand ready, so that an upgrade waits for no handshake. */
  expectUpgrades(): void {
    if (this.#renewal) return;
    const renew = () => Array.from({ length: SPARES_FOR_UPGRADES }, () => this.#openForUpgrade());
    this.#renewal = setInterval(renew, SPARE_MS).unref();
    renew();
  }

  closeIdle(): void {
    for (const connection of this.#idle.splice(0)) connection.retire();
  }

  /** Connections made so far take no new request. */
  retire(): void {
    this.#generation++;
    for (const connection of this.#admitted) connection.retire();
    [this.#idle, this.#sessions, this.#mayOpenSpare] = [[], [], true];
  }

  close(): void {
    this.#closing.abort();
    clearInterval(this.#renewal);
    this.retire();
    for (const socket of this.#sockets) socket.destroy();
  }

  #take(protocol: Protocol): Connection | undefined {
    if (protocol !== 'http2' || !this.#serverHasHttp2) {
      while (this.#idle.at(-1)?.isOpen === false) this.#idle.pop();
      if (this.#idle.length > 0 || protocol === 'http1') return this.#idle.pop();
      if (this.#serverHasHttp2) void this.#openSpare();
    }
    return this.#sessions.find(({ hasRoom }) => hasRoom);
  }

  async #sendWhenOpen(request: ApiRequest, protocol: Protocol): Promise<ApiResponse> {
    const left = new Promise<never>((_, reject) => onAbort(request.signal, () => reject(abortedError())));
    const unlessLeft = async (opening: Promise<Connection>) => {
      const opened = await Promise.race([left, opening]);
      return request.signal.aborted ? left : opened;
    };
    for (let closed = 0; closed < MAX_OPENINGS;) {
      const opened = await unlessLeft(protocol === 'http1' ? this.#claimOrOpen() : this.#takeSeat());
      const connection = this.#take(protocol);
      if (connection) return connection.send(request);
      if (!opened.isOpen) closed++;
    }
    if (!this.#check) throw new Error('it closed the connection');
    if (!isPlainRead(request)) throw closedAfterCheck();
    // A read may go on after a server that closes every connection has just passed.
    const unchecked = await unlessLeft(this.#dial(false));
    return unchecked.send(request).finally(() => unchecked.retire());
  }

  #takeSeat(): Promise<Connection> {
    if (!this.#opening?.seatsLeft) {
      const connection = this.#open(this.#offerHttp2).finally(() => {
        if (this.#opening?.connection === connection) this.#opening = undefined;
      });
      this.#opening = { connection, seatsLeft: this.#seatsEach };
    }
    this.#opening.seatsLeft--;
    return this.#opening.connection;
  }

  #openForUpgrade(): void {
    const opening = this.#open(false).finally(() => this.#coming.delete(opening));
    this.#coming.add(mayGoUnawaited(opening));
  }

  /** One that is half open is ready sooner. */
  #claimOrOpen(): Promise<Connection> {
    const [coming] = this.#coming;
    return coming && this.#coming.delete(coming) ? coming : this.#open(false);
  }

  /** No call waits for it. A server that has no use for HTTP/1.1 is not asked again. */
  async #openSpare(): Promise<void> {
    if (!this.#mayOpenSpare || this.#sockets.size >= MAX_IDLE) return;
    this.#mayOpenSpare = false;
    this.#mayOpenSpare = (await this.#open(false).catch(() => undefined))?.isOpen ?? false;
  }

  async #open(offerHttp2: boolean, openings = 1): Promise<Connection> {
    const generation = this.#generation;
    const connection = await this.#dial(offerHttp2);
    try {
      await this.#check?.(connection);
    } catch (error) {
      if (!connection.isOpen && openings < MAX_OPENINGS) return this.#open(offerHttp2, openings + 1);
      connection.retire();
      // The address now leads elsewhere, so the connections that are left prove nothing either.
      this.retire();
      throw error;
    }
    if (generation !== this.#generation) {
      connection.retire();
      return this.#open(offerHttp2);
    }
    const isHttp2 = connection instanceof Http2Connection;
    if (offerHttp2) [this.#serverHasHttp2, this.#seatsEach] = [isHttp2, isHttp2 ? connection.maxCalls : 1];
    if (!connection.isOpen) return connection;
    this.#admitted.add(connection);
    if (isHttp2) this.#sessions = [...this.#sessions.filter(({ isOpen }) => isOpen), connection];
    else this.#idle.push(connection);
    return connection;
  }

  async #dial(offerHttp2: boolean): Promise<Connection> {
    const { signal } = this.#closing;
    signal.throwIfAborted();
    const socket = (await this.#connect(signal, offerHttp2)).on('error', ignore);
    if (signal.aborted) socket.destroy();
    signal.throwIfAborted();

    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    const connection: Connection =
      socket instanceof TLSSocket && socket.alpnProtocol === 'h2'
        ? new Http2Connection(socket, this.#host)
        : await Http1Connection.over(socket, this.#host, () => this.#giveBack(connection));
    socket.once('close', () => this.#admitted.delete(connection));
    if (connection instanceof Http2Connection) await connection.ready;
    return connection;
  }

  #giveBack(connection: Connection): void {
    if (!this.#admitted.has(connection)) return;
    if (this.#idle.push(connection) > MAX_IDLE) this.#idle.shift()?.retire();
  }
}
