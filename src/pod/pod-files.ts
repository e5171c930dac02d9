import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import type { LocalContent, Mount } from './volumes.js';

const ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';
const OWNER_READS = 0o400;

/** The folder that in-cluster configuration reads. */
export function accountMount(namespace: string): Mount {
  const contents = { token: 'token', 'ca.crt': 'ca', namespace: Buffer.from(namespace) } as const;
  const files = Object.entries(contents).map(([path, content]) => ({ path, content, mode: 0o600 }));
  return { path: ACCOUNT_FOLDER, files, isWritable: false };
}

/** A pod's files under one private folder, by their paths in the pod. */
export class PodFiles {
  readonly root: string;
  readonly #local: Readonly<Record<LocalContent, string>>;
  #written = new Set<string>();

  constructor(root: string, local: Readonly<Record<LocalContent, string>>) {
    this.root = root;
    this.#local = local;
  }

  /** What the child has put into an empty volume stays, as it does when a container restarts. */
  write(mounts: readonly Mount[]): void {
    // Of two files at one path, that of the inner mount wins.
    const files = new Map(
      mounts
        .toSorted((one, other) => one.path.length - other.path.length)
        .flatMap((mount) =>
          mount.files.map((file) => [join(this.root, mount.path, file.path), file] as const),
        ),
    );
    for (const path of this.#written) if (!files.has(path)) rmSync(path, { force: true });
    this.#written = new Set(files.keys());
    for (const [path, { content, mode }] of files) {
      const bytes = Buffer.isBuffer(content) ? content : Buffer.from(this.#local[content]);
      this.#replace(path, bytes, mode | OWNER_READS);
    }
    for (const { path } of mounts) {
      if (!files.has(join(this.root, path))) mkdirSync(join(this.root, path), { recursive: true });
    }
  }

  /** The previous operator still runs, and must neither see half a file nor be told of a change that is none. */
  #replace(path: string, bytes: Buffer, mode: number): void {
    const isSame = existsSync(path) && statSync(path).isFile() && readFileSync(path).equals(bytes);
    if (isSame && (statSync(path).mode & 0o777) === mode) return;
    const draft = `${this.root}.draft`;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(draft, bytes);
    // Set apart from the write, where the umask would narrow it.
    chmodSync(draft, mode);
    if (existsSync(path) && statSync(path).isDirectory()) rmSync(path, { recursive: true });
    renameSync(draft, path);
  }
}
