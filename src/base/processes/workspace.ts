import { mkdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { makeTemporaryFolder } from './own-folders.js';
import { startWatchdog, type Watchdog } from './watchdog.js';

/** A run's private files and its watchdog. Each is made at its first use, so a plain proxy pays for neither. */
export class Workspace {
  #root: string | undefined;
  #watchdog: Watchdog | undefined;

  /** A folder that only this user can read. It goes at the end, and with a watchdog also after SIGKILL. */
  folder(name = ''): string {
    if (!this.#root) {
      this.#root = makeTemporaryFolder();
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
