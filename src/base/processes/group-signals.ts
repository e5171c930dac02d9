import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { ignore } from '../ignore.js';
import { Turns } from '../turns.js';

// HUP, INT, QUIT and TERM. The exit status is the signal's number.
const SCRIPT = 'for n in 1 2 3 15; do trap "exit $n" $n; done; while read -r _; do echo; done';
const ECHO_MS = 500;

/**
 * Tells a signal that was sent to our whole process group, as a terminal does, from one that was sent
 * to us alone. Node does not say who sent it. So a small shell waits in the group, and dies of any
 * signal that the group gets: if it still answers, only we got it.
 */
export class GroupSignals {
  #shell!: ChildProcessByStdio<Writable, Readable, null>;
  /** Gives the number of the signal that ended it. */
  #ended!: Promise<number>;
  /** The group's signals that nobody has asked about yet: two that come together reach us in any order. */
  readonly #unclaimed = new Set<number>();
  readonly #questions = new Turns();
  #isClosed = false;
  #lastToGroup: { name: NodeJS.Signals; at: number } | undefined;

  constructor() {
    this.#start();
  }

  /**
   * Ask once for each signal. An echo is a group's signal that a parent has also passed on to us, as
   * npm and npx do with Ctrl-C.
   */
  recipientOf(name: NodeJS.Signals): Promise<'group' | 'us' | 'echo'> {
    const at = performance.now();
    return this.#questions.take(async () => {
      const last = this.#lastToGroup;
      await this.#ask();
      const wasToGroup = this.#unclaimed.delete(constants.signals[name]);
      this.#lastToGroup = wasToGroup ? { name, at } : undefined;
      if (wasToGroup) return 'group';
      return last?.name === name && at - last.at < ECHO_MS ? 'echo' : 'us';
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#shell.stdin.end();
    await this.#ended;
  }

  #start(): void {
    const shell = spawn('/bin/sh', ['-c', SCRIPT, 'kdevproxy-signals'], {
      cwd: '/',
      env: {},
      stdio: ['pipe', 'pipe', 'ignore'],
    });
    shell.stdin.on('error', ignore);
    this.#shell = shell;
    this.#ended = new Promise((resolve) =>
      shell
        .on('exit', (status, signal) => resolve(signal ? constants.signals[signal] : (status ?? 0)))
        .on('error', () => resolve(0)),
    );
  }

  async #ask(): Promise<void> {
    const answered = new Promise<undefined>((resolve) =>
      this.#shell.stdout.once('data', () => resolve(undefined)),
    );
    this.#shell.stdin.write('\n');
    const signal = await Promise.race([this.#ended, answered]);
    if (signal === undefined) return;
    this.#unclaimed.add(signal);
    if (!this.#isClosed) this.#start();
  }
}
