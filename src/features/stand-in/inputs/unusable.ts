import { existsSync } from 'node:fs';
import { posix } from 'node:path';
import { isWithin } from '../../../base/files/walk.js';
import { freePort } from '../../../base/loopback.js';
import type { Mount } from '../../../pod/volumes.js';

const NAMES_FILE = /(?:file|dir|directory|folder|path|config|conf|cert|key|root|home)s?$/i;
const NAMES_LISTENER = /bind|listen|metrics|health|probe|pprof|^-*(?:(?:https?|secure|server)[-_]?)?port$/i;
const OWN_ADDRESS = /^(?:(?:0\.0\.0\.0|\[::\]|127\.0\.0\.1|localhost)?:)?(\d{2,5})$/;

const canListen = (port: number) => freePort(port).then(Boolean, () => false);

function exists(path: string, mounts: readonly Mount[]): boolean {
  const has = (mount: Mount) =>
    mount.isWritable || mount.files.some((file) => isWithin(posix.join(mount.path, file.path), path));
  return existsSync(path) || mounts.some((mount) => isWithin(path, mount.path) && has(mount));
}

/** Finds the settings of a container that would stop its program on this machine, where its defaults might not. */
export function unusableFinder() {
  /** Asked once, since at a restart the previous operator has the port. */
  const ports = new Map<number, Promise<boolean>>();

  /** `name` is a variable's or a flag's. Gives the reason. */
  return async (name: string, value: string, mounts: readonly Mount[]): Promise<string | undefined> => {
    if (/^\$\([A-Z_]\w*\)$/.test(value)) return 'its variable is not set';
    if (
      NAMES_FILE.test(name) &&
      /^\/[^/\s:,]+\/[^\s:,]+$/.test(value) &&
      !exists(value.replace(/\/$/, ''), mounts)
    )
      return 'this machine has no such file';
    const port = NAMES_LISTENER.test(name) && Number(OWN_ADDRESS.exec(value)?.[1]);
    if (!port) return undefined;
    ports.set(port, ports.get(port) ?? canListen(port));
    return (await ports.get(port)) ? undefined : 'its port is taken, or needs root';
  };
}

interface Option {
  readonly name: string;
  readonly value: string;
  readonly words: readonly string[];
}

/** Keeps the two words of `--name value` together. */
export function optionsOf(args: readonly string[]): Option[] {
  const takesNext = (at: number) => /^-[^=]+$/.test(args[at] ?? '') && /^[^-]/.test(args[at + 1] ?? '');
  return args.flatMap((word, at) => {
    if (takesNext(at - 1)) return [];
    if (takesNext(at)) return { name: word, value: args[at + 1]!, words: args.slice(at, at + 2) };
    const [name = '', value = ''] = word.split(/=(.*)/s);
    return { name, value, words: [word] };
  });
}
