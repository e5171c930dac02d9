import { type ChildProcessByStdio, spawn } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';

const SCRIPT = 'trap exit INT TERM HUP QUIT; while read -r _; do echo; done';
const ECHO_MS = 500;

/**
 * Tells a signal that was sent to our whole process group, as a terminal does, from one that was sent
 * to us alone. Node does not say who sent it. So a small shell waits in the group, and dies of any
 * signal that the group gets: if it still answers, only we got it.
 */
export class GroupWitness {
  #shell!: ChildProcessByStdio<Writable, Readable, null>;
  #ended!: Promise<true>;
  #asking: Promise<unknown> = Promise.resolve();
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
    const answer = this.#asking.then(async () => {
      const last = this.#lastToGroup;
      const hasDied = await this.#ask();
      this.#lastToGroup = hasDied ? { name, at } : undefined;
      if (hasDied) return 'group';
      return last?.name === name && at - last.at < ECHO_MS ? 'echo' : 'us';
    });
    this.#asking = answer;
    return answer;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#shell.stdin.end();
    await this.#ended;
  }

  #start(): void {
    const shell = spawn('/bin/sh', ['-c', SCRIPT, 'kdevproxy-witness'], {
      cwd: '/',
      env: {},
      stdio: ['pipe', 'pipe', 'ignore'],
    });
    shell.stdin.on('error', () => {});
    this.#shell = shell;
    this.#ended = new Promise((resolve) =>
      shell.on('exit', () => resolve(true)).on('error', () => resolve(true)),
    );
  }

  async #ask(): Promise<boolean> {
    const answered = new Promise<false>((resolve) => this.#shell.stdout.once('data', () => resolve(false)));
    this.#shell.stdin.write('\n');
    const hasDied = await Promise.race([this.#ended, answered]);
    if (hasDied && !this.#isClosed) this.#start();
    return hasDied;
  }
}
