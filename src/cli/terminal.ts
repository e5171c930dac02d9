import { isatty } from 'node:tty';
import { ignore } from '../base/ignore.js';
import type { Terminal } from '../base/terminal.js';
import { Turns } from '../base/turns.js';

/** A child can leave the terminal in line mode as it exits, as Node does. So does a shell that suspends us. */
const MODE_SIGNALS = ['SIGCHLD', 'SIGCONT'] as const;

/** Shares the terminal between our own keys, login prompts and a one-off command. */
export class UserTerminal implements Terminal {
  readonly #prompts = new Turns();
  #held = false;
  #borrowers = 0;
  #onKey: ((key: string) => void) | undefined;
  #reading = false;

  get canPrompt(): boolean {
    return isatty(0) && !this.#held;
  }

  /** A one-off command has the terminal from now on. */
  hold(): void {
    this.#held = true;
  }

  /** Reports each key until the returned function is called. In raw mode, Ctrl-C is the key `\x03`. */
  listen(onKey: (key: string) => void): () => void {
    this.#onKey = onKey;
    this.#update();
    for (const name of MODE_SIGNALS) process.on(name, this.#renewMode);
    return () => {
      for (const name of MODE_SIGNALS) process.off(name, this.#renewMode);
      this.#onKey = undefined;
      this.#update();
    };
  }

  lend<T>(prompt: () => Promise<T>): Promise<T> {
    this.#borrowers++;
    this.#update();
    return this.#prompts.take(prompt).finally(() => {
      this.#borrowers--;
      this.#update();
    });
  }

  readonly #onData = (keys: Buffer): void => {
    for (const key of keys.toString()) this.#onKey?.(key);
  };

  readonly #renewMode = (): void => {
    if (!this.#reading) return;
    // Node skips a change to the mode that it believes the terminal to be in.
    process.stdin.setRawMode(false);
    process.stdin.setRawMode(true);
  };

  #update(): void {
    const reading = this.canPrompt && this.#onKey !== undefined && this.#borrowers === 0;
    if (reading === this.#reading) return;
    this.#reading = reading;
    // A terminal that has hung up fails every call, and SIGHUP tells us of that.
    process.stdin.off('error', ignore).on('error', ignore);
    process.stdin.setRawMode(reading);
    if (reading) process.stdin.on('data', this.#onData).resume();
    else process.stdin.off('data', this.#onData).pause();
  }
}
