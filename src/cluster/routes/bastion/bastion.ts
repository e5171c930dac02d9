import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Address, formatAddress } from '../../../base/address.js';
import { codeOf, explain, hasCode, KdevproxyError } from '../../../base/errors.js';
import type { Logger } from '../../../base/logger.js';
import type { Terminal } from '../../../base/terminal.js';
import { poll } from '../../../base/waiting.js';
import { type Attempt, type Dial, type Role, unreachable, whenConnected } from '../dial.js';
import { socksHandshake } from '../socks.js';
import { type SshCommand, sshCommand } from './command.js';
import { openTunnel, type Tunnel } from './tunnel.js';

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 4000;
/** Servers ban addresses whose logins keep failing. */
const LONGEST_PAUSE_AFTER_REFUSAL_MS = 60_000;
const WHILE_BUSY = { pauseMs: 20, timeoutMs: 10_000 };

export interface BastionSettings {
  readonly logger: Logger;
  readonly terminal: Terminal | undefined;
}

/** Keeps one ssh login, and makes a new one when a connection needs it after the last has dropped. */
class Bastion {
  users = 0;
  readonly #command: SshCommand;
  readonly #settings: BastionSettings;
  readonly #closing = new AbortController();
  #login: Promise<Tunnel> | undefined;
  #failures = 0;
  #retryAt = Infinity;
  #wasLost = false;

  constructor(command: SshCommand, settings: BastionSettings) {
    this.#command = command;
    this.#settings = settings;
  }

  /** For a while after a failed login, this fails again at once. */
  tunnel(): Promise<Tunnel> {
    if (this.#login && Date.now() < this.#retryAt) return this.#login;
    this.#retryAt = Infinity;
    return (this.#login = this.#logIn());
  }

  async dial(address: Address, role: Role, attempt: Attempt): Promise<Socket> {
    const [tunnel, socket] = await this.#openSocket(address, role, attempt);
    try {
      await attempt.step(socket, socksHandshake(socket, address));
      return socket;
    } catch (cause) {
      if (cause instanceof KdevproxyError) throw cause;
      const isSilence = codeOf(cause) === 'ETIMEDOUT';
      // ssh itself sends the greeting, so without one it is stuck.
      if (isSilence && socket.bytesRead === 0) void tunnel.stop();
      // ssh just closes the socket, and gives its reason on stderr.
      await sleep(20);
      const refusal = /open failed: (?:connect failed: )?(.*)/.exec(tunnel.lines.at(-1) ?? '')?.[1];
      const reason = (!isSilence && refusal) || explain(cause);
      const message = `the bastion ${this.#command.name} cannot reach ${role.name} at ${formatAddress(address)}: ${reason}`;
      const forbidden = reason.includes('prohibited') ? 'Its sshd has to allow TCP forwarding there. ' : '';
      throw new KdevproxyError('UNREACHABLE', message, { hint: forbidden + role.hint });
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await (await this.#login?.catch(() => undefined))?.stop();
  }

  async #openSocket(address: Address, role: Role, attempt: Attempt): Promise<[Tunnel, Socket]> {
    let failure: unknown;
    const opened = await poll(async (): Promise<[Tunnel, Socket] | undefined> => {
      const tunnel = await this.tunnel();
      const socket = connect(tunnel.socketPath);
      try {
        await attempt.step(socket, whenConnected(socket));
        return [tunnel, socket];
      } catch (cause) {
        failure = cause;
        // ssh's queue is full, or ssh has just ended and we have yet to hear of it.
        if (!/^(EAGAIN|ECONNREFUSED|ENOENT)$/.test(codeOf(cause) ?? ''))
          throw unreachable(address, role, cause);
        // A cleaner of temporary files can also take the socket away from a living ssh.
        if (codeOf(cause) === 'ENOENT') await tunnel.stop();
        return undefined;
      }
    }, WHILE_BUSY);
    if (!opened) throw unreachable(address, role, failure);
    return opened;
  }

  async #logIn(): Promise<Tunnel> {
    const { logger, terminal } = this.#settings;
    const { name } = this.#command;
    const open = () =>
      openTunnel(this.#command, {
        mayPrompt: terminal?.canPrompt ?? false,
        signal: this.#closing.signal,
        show: (line) => terminal && logger.info(`ssh: ${line}`),
      });
    try {
      const tunnel = await (terminal?.canPrompt ? terminal.lend(open) : open());
      if (this.#wasLost) logger.info(`the tunnel through ${name} is back`);
      this.#failures = 0;
      void tunnel.ended.then(() => this.#lose());
      return tunnel;
    } catch (error) {
      const wasRefused = hasCode(error, 'LOGIN_FAILED');
      const longest = wasRefused ? LONGEST_PAUSE_AFTER_REFUSAL_MS : LONGEST_PAUSE_MS;
      this.#retryAt =
        Date.now() + Math.min(FIRST_PAUSE_MS * (wasRefused ? 4 : 2) ** this.#failures++, longest);
      throw error;
    }
  }

  #lose(): void {
    if (this.#closing.signal.aborted) return;
    this.#login = undefined;
    this.#wasLost = true;
    this.#settings.logger.warn(
      `the tunnel through ${this.#command.name} dropped; the next call logs in again`,
    );
  }
}

/** By ssh's arguments, so that one login carries the connections of every cluster. */
const inUse = new Map<string, Bastion>();

export interface BastionShare {
  readonly dial: Dial;
  ready(): Promise<unknown>;
  close(): Promise<void>;
}

/** Checks the settings. The login waits for the first use, and ends with the last `close`. */
export async function shareBastion(
  destination: string,
  options: readonly string[],
  settings: BastionSettings,
): Promise<BastionShare> {
  const command = await sshCommand(destination, options);
  const key = JSON.stringify(command.args);
  const bastion = inUse.get(key) ?? new Bastion(command, settings);
  inUse.set(key, bastion);
  bastion.users++;
  return {
    dial: (address, role, attempt) => bastion.dial(address, role, attempt),
    ready: () => bastion.tunnel(),
    async close() {
      if (--bastion.users > 0) return;
      inUse.delete(key);
      await bastion.close();
    },
  };
}
