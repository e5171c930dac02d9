import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { ignore } from '../../base/ignore.js';
import { type Logger, onceEach } from '../../base/logger.js';
import { poll } from '../../base/waiting.js';
import type { Run } from '../feature.js';

/** Well within the 10 s for which the API server waits by default. */
const HOLD_MS = 4000;
const HOST = '127.0.0.1';

/** The operator's end of the calls: it holds them while the operator restarts, and declines them while it is down. */
export class LocalPorts {
  /** For each of the relay's ports that the operator serves, its port on this machine. */
  readonly routes: ReadonlyMap<number, number>;
  readonly logger: Logger;
  readonly #events: Run['events'];
  readonly #warn: (message: string) => void;
  readonly #closing = new AbortController();
  /** Until when calls wait, for a port that is not known to listen. */
  readonly #holds = new Map<number, number>();
  readonly #lookouts = new Map<number, Promise<unknown>>();
  readonly #otherwise: string;
  #startHold = 0;

  /** `otherwise` says what becomes of a call that the operator does not take. */
  constructor(
    routes: ReadonlyMap<number, number>,
    { logger, events }: Pick<Run, 'logger' | 'events'>,
    otherwise: string,
  ) {
    this.routes = routes;
    this.logger = logger;
    this.#events = events;
    this.#warn = onceEach(logger);
    this.#otherwise = otherwise;
  }

  warnOfBytes(port: number, reason: string): void {
    this.#warn(
      `the relay cannot keep the calls to the port ${port}, because ${reason}. One that is under way when your laptop or operator stops fails, as if a Pod had crashed.`,
    );
  }

  /** The operator has just been started. */
  expect(): void {
    this.#startHold = performance.now() + HOLD_MS;
  }

  /** `destination` names the call on the live page. */
  async dial(port: number, isWanted: () => boolean, destination: string): Promise<Socket | undefined> {
    const latest = performance.now() + HOLD_MS;
    const attempt = async () => {
      const local = this.routes.get(port);
      if (!local || !isWanted()) return {};
      const way = { direction: 'in', destination, ledTo: `${HOST}:${local}` } as const;
      const socket = connect({ host: HOST, port: local, allowHalfOpen: true, noDelay: true }).on(
        'error',
        ignore,
      );
      if (await once(socket, 'connect').catch(ignore)) {
        this.#holds.delete(port);
        this.#events.emit('connection', { ...way, stream: socket });
        return { socket };
      }
      if (!this.#holds.has(port)) this.#holds.set(port, latest);
      const until = Math.min(latest, Math.max(this.#holds.get(port)!, this.#startHold));
      if (performance.now() < until) return undefined;
      const refusal = `nothing listens on ${way.ledTo}`;
      this.#events.emit('connection', { ...way, refusal });
      if (until > 0)
        this.#warn(
          `${refusal}, so ${this.#otherwise} until something does. If your webhooks are on another port, give --webhook-port.`,
        );
      return {};
    };
    return (
      await poll<{ socket?: Socket }>(attempt, { pauseMs: 25, signal: this.#closing.signal }).catch(ignore)
    )?.socket;
  }

  /** Resolves when the operator listens. With `isNew`, it has not done so yet, and so no call waits for it. */
  untilListening(port: number, isNew = false): Promise<unknown> {
    if (isNew) this.#holds.set(port, 0);
    const looking =
      this.#lookouts.get(port) ??
      poll(() => this.#listens(port), { pauseMs: 100, signal: this.#closing.signal }).then(() => {
        this.#lookouts.delete(port);
        this.#holds.delete(port);
      });
    this.#lookouts.set(port, looking);
    return looking;
  }

  close(): void {
    this.#closing.abort();
  }

  /** With a handshake, since Go would log an error for a connection that says nothing. Nothing else is sent. */
  async #listens(port: number): Promise<boolean> {
    const local = this.routes.get(port);
    if (!local) return false;
    const socket = connectTls({ host: HOST, port: local, rejectUnauthorized: false, timeout: HOLD_MS });
    socket.on('error', ignore).on('timeout', () => socket.destroy());
    socket.on('secureConnect', () => socket.end().resume()).unref();
    return !!(await once(socket, 'connect').catch(ignore));
  }
}
