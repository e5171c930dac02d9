import { mkdirSync, mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { KdevproxyError } from '../errors.js';
import { systemReason } from '../files/text.js';
import { startWatchdog, type Watchdog } from './watchdog.js';

function makePrivateFolder(): string {
  try {
    return mkdtempSync(resolve(tmpdir(), 'kdevproxy-'));
  } catch (cause) {
    throw new KdevproxyError('INVALID_FILE', `cannot make a folder in ${tmpdir()}: ${systemReason(cause)}`, {
      hint: 'Set TMPDIR to a folder that you can write to.',
      cause,
    });
  }
}

/** A run's private files and its watchdog. Each is made at its first use, so a plain proxy pays for neither. */
export class Workspace {
  #root: string | undefined;
  #watchdog: Watchdog | undefined;

  /** A folder that only this user can read. It goes at the end, and with a watchdog also after SIGKILL. */
  folder(name = ''): string {
    if (!this.#root) {
      this.#root = makePrivateFolder();
      this.#watchdog?.guardFolder(this.#root);
    }
    const path = join(this.#root, name);
    mkdirSync(path, { recursive: true });
    return path;
  }

  watchdog(): Watchdog {
    if (!this.#watchdog) {
      this.#watchdog = startWatchdog();
      if (this.#root) this.#watchdog.guardFolder(this.#root);
    }
    return this.#watchdog;
  }

  async close(): Promise<void> {
    if (this.#watchdog) await this.#watchdog.close();
    else if (this.#root) await rm(this.#root, { recursive: true, force: true });
  }
}
