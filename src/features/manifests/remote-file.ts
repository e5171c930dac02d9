import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { abortedError, explain, invalidOption, KdevproxyError } from '../../base/errors.js';
import { writeFileAtomically } from '../../base/files/atomic.js';
import { MANIFEST, type Manifest, manifestsIn } from '../../base/files/manifests.js';
import { readText, readTextFile } from '../../base/files/text.js';
import type { Logger } from '../../base/logger.js';
import { cacheHome } from '../../base/processes/own-folders.js';
import type { SetupOptions } from './options.js';

type Reach = Pick<SetupOptions, 'ignoreProxyEnv' | 'extraCa'>;

export const isUrl = (path: string): boolean => /^https?:\/\//i.test(path);

/** Manifests at an https URL. They are fetched once, and kept for use offline. */
export class RemoteFile {
  /** Without a login or a query, which may hold a token. */
  readonly path: string;
  readonly #url: string;
  readonly #copy: string;
  readonly #reach: Reach;
  readonly #logger: Logger;
  #manifests: Promise<readonly Manifest[]> | undefined;

  constructor(given: string, reach: Reach, logger: Logger) {
    this.path = given.replace(/\/\/[^/]*@/, '//').replace(/[?#].*/s, '');
    if (!URL.canParse(given) || new URL(given).protocol !== 'https:')
      throw invalidOption(
        `${this.path} is not a valid https:// URL`,
        'Give one, or download the file and give its path.',
      );
    this.#url = given;
    const name = `${createHash('sha256').update(given).digest('hex').slice(0, 32)}.yaml`;
    this.#copy = join(cacheHome(), 'manifests', name);
    this.#reach = reach;
    this.#logger = logger;
  }

  read(signal: AbortSignal | undefined): Promise<readonly Manifest[]> {
    return (this.#manifests ??= this.#load(signal).catch((error: unknown) => {
      this.#manifests = undefined;
      throw error;
    }));
  }

  async #load(signal: AbortSignal | undefined): Promise<Manifest[]> {
    const isKept = existsSync(this.#copy);
    const text = await (isKept ? readTextFile(this.#copy, MANIFEST) : this.#download(signal));
    const manifests = /^\s*</.test(text) ? [] : await manifestsIn(text, this.path, signal);
    if (manifests.length === 0) {
      throw new KdevproxyError('INVALID_FILE', `${this.path} holds no Kubernetes object`, {
        hint: 'Give the address of the raw file, not of a page that shows it.',
      });
    }
    if (isKept) return manifests;
    await writeFileAtomically(this.#copy, text, 0o600).then(
      () => this.#logger.info(`fetched ${this.path}; delete ${this.#copy} to fetch it again`),
      (error: unknown) =>
        this.#logger.warn(`fetched ${this.path}, but will have to again: ${explain(error)}`),
    );
    return manifests;
  }

  async #download(signal: AbortSignal | undefined): Promise<string> {
    const { download } = await import('../../sandbox/binaries/download.js');
    const { ignoreProxyEnv, extraCa } = this.#reach;
    try {
      return await download(this.#url, { ignoreProxyEnv, extraCa, signal }, (body) =>
        readText(body, this.path, MANIFEST),
      );
    } catch (error) {
      if (signal?.aborted) throw abortedError(signal);
      const cause = error instanceof Error ? error.cause : error;
      const message = `cannot fetch ${this.path}: ${cause instanceof Error ? cause.message : explain(cause)}`;
      const hint =
        (cause instanceof KdevproxyError && cause.hint) ||
        'Check the URL, or download the file and give its path.';
      throw new KdevproxyError('INVALID_FILE', message, { hint });
    }
  }
}
