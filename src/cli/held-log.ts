import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../base/ignore.js';
import type { Level, Logger } from '../base/logger.js';

const STDERR = 2;
const MAX_HELD_LINES = 200;
const BUSY_PAUSE_MS = 100;
const DRAWING_PAUSE_MS = 1000;

/** A full-screen program turns the translation of line ends off. A shell's or debugger's prompt does not. */
async function isScreenTaken(): Promise<boolean> {
  try {
    const stty = spawn('stty', ['-a'], { stdio: [STDERR, 'pipe', 'ignore'], detached: true });
    return /-(opost|onlcr)\b/.test(await text(stty.on('error', ignore).stdout!));
  } catch {
    return false;
  }
}

/** A log on a terminal that a command shares. Its lines wait while the command draws there, as k9s does. */
export class HeldLog implements Logger {
  readonly debug = this.#at('debug');
  readonly info = this.#at('info');
  readonly warn = this.#at('warn');
  readonly error = this.#at('error');
  readonly #logger: Logger;
  readonly #held: (() => void)[] = [];
  #dropped = 0;
  #isShared = false;
  #isLooking = false;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  readonly isDebugEnabled = (): boolean => this.#logger.isDebugEnabled?.() ?? false;

  share(): void {
    this.#isShared = true;
  }

  /** Writes what is held, and each later line at once. */
  close(): void {
    this.#isShared = false;
    this.#flush(Infinity);
  }

  #at(level: Level): Logger['info'] {
    return (message, fields) => {
      const write = () => this.#logger[level](message, fields);
      if (!this.#isShared || (level === 'debug' && !this.isDebugEnabled())) return write();
      this.#held.push(write);
      if (!this.#isLooking) void this.#writeWhenFree();
    };
  }

  async #writeWhenFree(): Promise<void> {
    this.#isLooking = true;
    while (this.#held.length > 0) {
      // The answer may be out of date for lines that come meanwhile.
      const count = this.#held.length;
      const isTaken = await isScreenTaken();
      if (isTaken) this.#dropped += this.#held.splice(0, this.#held.length - MAX_HELD_LINES).length;
      else this.#flush(count);
      await sleep(isTaken ? DRAWING_PAUSE_MS : BUSY_PAUSE_MS, undefined, { ref: false });
    }
    this.#isLooking = false;
  }

  #flush(count: number): void {
    if (this.#dropped > 0)
      this.#logger.info(`${this.#dropped} earlier lines are left out; to keep them all, add 2>FILE`);
    this.#dropped = 0;
    for (const write of this.#held.splice(0, count)) write();
  }
}
