import type { ChildProcess } from 'node:child_process';
import { Socket as UdpSocket } from 'node:dgram';
import { createRequire } from 'node:module';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Address } from '../../../base/address.js';
import { ignore } from '../../../base/ignore.js';
import type { Binding, Closable, Order, Report, Side } from './side.js';

/** The same file from `src/`, from `dist/` and from the command's bundle. */
export const agentCommand = (): string[] => [
  process.execPath,
  join(
    createRequire(import.meta.url).resolve('#package.json'),
    '../dist/features/network/namespace/agent-program.js',
  ),
];

/** Our end of `agent-program.ts`. */
export class Agent implements Side {
  pid = 0;
  /** Rejects when the present process has ended. */
  ended!: Promise<never>;
  #process!: ChildProcess;
  readonly #waiting = new Map<number, { resolve(handle: unknown): void; reject(error: Error): void }>();
  readonly #accepting = new Map<number, { binding: Binding; accept(socket: Socket): void }>();
  #lastId = 0;

  /** Resolves when the process is in its namespace. If it follows one that has died, it has that one's listeners. */
  async use(process: ChildProcess): Promise<void> {
    this.#process = process;
    const ready = new Promise((resolve, reject) => this.#waiting.set(0, { resolve, reject }));
    this.ended = text(process.stderr!).then((said) =>
      Promise.reject(new Error(said || 'its process has ended')),
    );
    this.ended.catch((error: Error) => this.#waiting.forEach((each) => each.reject(error)));
    process.on('message', ({ id, isAccepted, failure }: Report, handle) => {
      if (handle instanceof Socket) handle.on('error', ignore).allowHalfOpen = true;
      if (isAccepted) return handle instanceof Socket && this.#accepting.get(id)?.accept(handle);
      if (failure) this.#waiting.get(id)?.reject(new Error(failure));
      else this.#waiting.get(id)?.resolve(handle);
      this.#waiting.delete(id);
    });
    for (const [id, { binding }] of this.#accepting)
      this.#ask({ type: 'listen', id, ...binding }).catch(ignore);
    await ready;
    this.pid = process.pid!;
  }

  async listen(binding: Binding, accept: (socket: Socket) => void): Promise<Closable> {
    const listener = ++this.#lastId;
    const forget = () => this.#accepting.delete(listener);
    this.#accepting.set(listener, { binding, accept });
    await this.#ask({ type: 'listen', id: listener, ...binding }).catch((error: unknown) => {
      forget();
      throw error;
    });
    return { close: () => this.#ask({ type: 'close', id: ++this.#lastId, listener }).then(forget, forget) };
  }

  connect(address: Address): Promise<Socket> {
    return this.#socket('connect', address, Socket);
  }

  bindUdp(address: Binding): Promise<UdpSocket> {
    return this.#socket('bind', address, UdpSocket);
  }

  async #socket<T>(type: 'connect' | 'bind', address: Binding, kind: new () => T): Promise<T> {
    const handle = await this.#ask({ type, id: ++this.#lastId, ...address });
    if (handle instanceof kind) return handle;
    throw new Error('this machine allows no more open files');
  }

  #ask(order: Order): Promise<unknown> {
    if (!this.#process.connected) return this.ended;
    return new Promise((resolve, reject) => {
      this.#waiting.set(order.id, { resolve, reject });
      this.#process.send(order, ignore);
    });
  }
}
