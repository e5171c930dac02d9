import { EventEmitter, once } from 'node:events';
import { createServer, type ServerHttp2Stream } from 'node:http2';
import { createInterface } from 'node:readline';
import type { Duplex } from 'node:stream';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { ignore } from '../../base/ignore.js';
import { socketPair } from '../../base/loopback.js';
import { splice } from '../../http/listener/tunnel.js';
import type { Message } from '../../pod/relay/contract.js';
import { join } from '../network/links.js';
import { answerCall } from './calls.js';
import type { LocalPorts } from './local-ports.js';

const BEAT_MS = 300;
/** By then the relay has given us up. */
const SILENT_MS = 5000;
const WINDOW_BYTES = 4 * 1024 * 1024;

const Said = v.object({
  check: v.optional(v.number()),
  failure: v.optional(v.string()),
  hasClientCertificate: v.optional(v.number()),
  wasAway: v.optional(v.boolean()),
});

/** The laptop's end of one connection to one of the relay's Pods. */
export class Tunnel {
  /** Whether the relay has greeted us, or else the connection has ended. */
  readonly opened: Promise<boolean>;
  readonly closed: Promise<unknown>;
  readonly #ports: LocalPorts;
  readonly #silence: NodeJS.Timeout;
  readonly #checks = new EventEmitter<Record<string, [failure: string | undefined]>>();
  readonly #awaited = new Set<number>();
  #control: ServerHttp2Stream | undefined;

  constructor(connection: Duplex, ports: LocalPorts) {
    this.#ports = ports;
    this.#silence = setTimeout(() => connection.destroy(), SILENT_MS).unref();
    const beats = setInterval(() => this.send({}), BEAT_MS).unref();
    this.closed = new Promise((resolve) => connection.on('close', resolve)).then(() =>
      [beats, this.#silence].forEach(clearTimeout),
    );
    const server = createServer({ settings: { initialWindowSize: WINDOW_BYTES }, maxSessionMemory: 64 });
    server.on('sessionError', ignore).on('session', (session) => {
      session.setLocalWindowSize(4 * WINDOW_BYTES);
      session.on('close', () => connection.destroy());
      connection.on('close', () => session.destroy());
    });
    this.opened = new Promise((resolve) => {
      void this.closed.then(() => resolve(false));
      server.on('stream', (stream, { ':path': path = '' }) => {
        stream.on('error', ignore);
        const [, kind, port] = path.split('/');
        if (kind === 'call')
          return void answerCall(stream, Number(port), ports).catch(() => stream.destroy());
        if (kind === 'connection') return void this.#serve(stream, Number(port));
        this.#takeControl(stream);
        resolve(true);
      });
    });
    // On a plain stream, node:http2 can write after it has shut the stream down, which ends the whole process.
    socketPair().then(
      ([near, far]) => {
        void this.closed.then(() => near.destroy());
        server.emit('connection', far);
        splice(near, connection);
        connection.on('data', () => this.#silence.refresh());
      },
      () => connection.destroy(),
    );
  }

  send(message: Message): void {
    if (this.#control?.writable) this.#control.write(`${JSON.stringify(message)}\n`);
  }

  /** Why the relay cannot reach this port of the deployed Pods, if it cannot. */
  async check(port: number): Promise<string | undefined> {
    this.send({ check: port });
    const answer = once(this.#checks, String(port)).then(([failure]) =>
      v.parse(Said.entries.failure, failure),
    );
    return Promise.race([answer, this.closed.then(() => 'the connection to the relay was lost')]);
  }

  #takeControl(stream: ServerHttp2Stream): void {
    stream.respond({ ':status': 200 });
    this.#control = stream;
    const recallAll = () => this.#ports.routes.forEach((_, port) => this.#recallWhenListening(port));
    const lines = createInterface(stream).on('error', ignore);
    lines.on('line', (line) => {
      const { check, failure, hasClientCertificate, wasAway } =
        attempt(() => v.parse(Said, JSON.parse(line))) ?? {};
      if (check) this.#checks.emit(String(check), failure);
      if (wasAway) recallAll();
      if (hasClientCertificate)
        this.#ports.warnOfBytes(hasClientCertificate, 'its caller has a client certificate');
    });
    recallAll();
  }

  #recallWhenListening(port: number): void {
    if (this.#awaited.has(port) || !this.#ports.routes.has(port)) return;
    this.#awaited.add(port);
    this.#ports.untilListening(port).then(() => {
      this.#awaited.delete(port);
      this.send({ recall: port });
    }, ignore);
  }

  async #serve(stream: ServerHttp2Stream, port: number): Promise<void> {
    const isWanted = () => !stream.destroyed && !stream.closed;
    const socket = await this.#ports.dial(port, isWanted, `port ${port}`);
    if (!socket) this.#recallWhenListening(port);
    if (!isWanted()) return void socket?.destroy();
    stream.respond({ ':status': socket ? 200 : 503 }, { endStream: !socket });
    if (socket) join(socket, stream);
  }
}
