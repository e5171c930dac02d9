import { stat } from 'node:fs/promises';
import { explain } from '../../base/errors.js';
import { signature } from '../../base/files/walk.js';
import type { Logger } from '../../base/logger.js';
import { readAuthorities } from '../kubeconfig/pem.js';
import { reloadRemote } from '../kubeconfig/reload.js';
import type { Remote } from '../kubeconfig/remote.js';
import type { Credential } from './credential.js';
import { readStoredCredential } from './stored.js';

/** Looking is more dependable than file events: it survives renames, links and network drives. */
const LOOK_EVERY_MS = 500;

/** What is written down for one remote at one moment. */
export interface SavedLogin {
  readonly remote: Remote;
  readonly credential: Credential;
  readonly authorities: readonly string[] | undefined;
}

export async function readSavedLogin(remote: Remote): Promise<SavedLogin> {
  const { ca } = remote.tls;
  return {
    remote,
    credential: await readStoredCredential(remote),
    authorities: ca && (await readAuthorities(ca)),
  };
}

function namedFiles({ login, tls }: Remote): string[] {
  const sources = [tls.ca, login.certificate?.cert, login.certificate?.key];
  const files = sources.flatMap((source) => (source && 'file' in source ? [source.file] : []));
  return login.tokenFile ? [...files, login.tokenFile] : files;
}

/** Changes when any of the files does. Nothing if one is a pipe, which cannot be read twice. */
async function stampOf(files: readonly string[]): Promise<string | undefined> {
  const all = await Promise.all(files.map((file) => stat(file).catch(() => undefined)));
  if (all.some((stats) => stats?.isFIFO() || stats?.isSocket())) return undefined;
  return all.map((stats) => stats && signature(stats)).join(' ');
}

/** Notices what is saved into the kubeconfig and the files that it names, as long as it is for the same server. */
export class SavedLoginWatcher {
  readonly #original: Remote;
  readonly #logger: Logger;
  readonly #onSaved: (saved: SavedLogin) => void;
  readonly #timer: NodeJS.Timeout;
  /** Nothing while the kubeconfig describes another server. */
  #remote: Remote | undefined;
  #configStamp: string | undefined;
  #configIsSound = true;
  #filesStamp: string | undefined;
  #complaint: { text: string; looks: number } | undefined;
  #looking: Promise<void> | undefined;

  constructor(remote: Remote, logger: Logger, onSaved: (saved: SavedLogin) => void) {
    this.#original = this.#remote = remote;
    this.#logger = logger;
    this.#onSaved = onSaved;
    this.#timer = setInterval(() => void this.look().then(() => this.#complain()), LOOK_EVERY_MS).unref();
  }

  /** Never rejects: until the files make sense again, what was read last stays in use. */
  async look(): Promise<void> {
    // One that is under way can have missed what was saved a moment ago.
    await this.#looking;
    return (this.#looking ??= this.#look()
      .catch((error: unknown) => this.#note(explain(error)))
      .finally(() => (this.#looking = undefined)));
  }

  close(): void {
    clearInterval(this.#timer);
    this.#complaint = undefined;
  }

  async #look(): Promise<void> {
    await this.#lookAtKubeconfig();
    const remote = this.#remote;
    const stamp = remote && (await stampOf(namedFiles(remote)));
    if (!remote || stamp === undefined || stamp === this.#filesStamp) return;
    this.#filesStamp = stamp;
    const saved = await readSavedLogin(remote);
    // If the kubeconfig has changed meanwhile, the files may already hold another server's login.
    const configStamp = await stampOf(this.#original.source.files);
    if (configStamp !== undefined && configStamp !== this.#configStamp) return;
    if (this.#configIsSound) this.#complaint = undefined;
    this.#onSaved(saved);
  }

  async #lookAtKubeconfig(): Promise<void> {
    const stamp = await stampOf(this.#original.source.files);
    if (stamp === undefined || stamp === this.#configStamp) return;
    this.#configStamp = stamp;
    this.#configIsSound = false;
    const reloaded = await reloadRemote(this.#original);
    this.#configIsSound = true;
    this.#remote = reloaded.kind === 'current' ? reloaded.remote : undefined;
    this.#filesStamp = undefined;
    if (reloaded.kind === 'moved') this.#note(`${reloaded.reason}. Restart to follow the change.`);
  }

  #note(text: string): void {
    this.#complaint = { text, looks: 0 };
  }

  /** Only of a problem that lasts, because a file that is being saved is broken for a moment. */
  #complain(): void {
    if (!this.#complaint || ++this.#complaint.looks !== 2) return;
    const { context, source } = this.#original;
    this.#logger.warn(`staying with ${source.server} and its earlier login: ${this.#complaint.text}`, {
      context,
    });
  }
}
