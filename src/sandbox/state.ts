import { existsSync } from 'node:fs';
import { chmod, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import { checkWritable, writeFileAtomically } from '../base/files/atomic.js';
import { systemReason } from '../base/files/text.js';
import type { Binaries } from './binaries/binaries.js';
import { isOlder, minorOf, versionOf } from './binaries/version.js';
import { lockState } from './state-lock.js';

const FORMAT = 1;
const MARKER = 'kdevproxy-state.json';

/** A folder that holds no more than these counts as empty. */
const CLUTTER = new Set(['.DS_Store', '.gitkeep', 'lost+found']);

const Minor = v.optional(v.pipe(v.string(), v.regex(/^\d+\.\d+$/)));
const Marker = v.pipe(
  v.string(),
  v.parseJson(),
  v.looseObject({ format: v.pipe(v.number(), v.minValue(1)) }),
);
/** Of the programs that last wrote the data. */
const Versions = v.object({ kubernetes: Minor, etcd: Minor });
type Versions = v.InferOutput<typeof Versions>;

export interface State {
  readonly folder: string;
  /** The minor version that the clusters last ran, unless the folder is new. */
  readonly kubernetes: string | undefined;
  /** Refuses programs that cannot read the data, and otherwise notes that they are about to write it. */
  admit(binaries: Binaries): Promise<void>;
  /** Call it when etcd has ended. */
  close(): Promise<void>;
}

const refusal = (folder: string, fault: string, hint: string) =>
  new KdevproxyError('STATE_REFUSED', `the state folder ${folder} ${fault}`, { hint });

const markerText = (versions: Versions) => `${JSON.stringify({ format: FORMAT, ...versions })}\n`;

async function markIfEmpty(folder: string): Promise<void> {
  if (!(await readdir(folder)).every((name) => CLUTTER.has(name))) return;
  await chmod(folder, 0o700);
  await writeFileAtomically(join(folder, MARKER), markerText({}), 0o600);
  // It holds Secrets and a key, and often lies in a project.
  await writeFile(join(folder, '.gitignore'), '*\n', { mode: 0o600 });
}

async function readMarker(folder: string): Promise<Versions> {
  const text = await readFile(join(folder, MARKER), 'utf8').catch(() => undefined);
  const hint = 'Give --state a new or empty folder.';
  if (text === undefined) throw refusal(folder, "holds files that are not a sandbox's", hint);
  const marker = v.safeParse(Marker, text);
  if (marker.success && marker.output.format > FORMAT) {
    const fault = `has format ${marker.output.format}, and this kdevproxy knows only ${FORMAT}`;
    throw refusal(folder, fault, 'Upgrade kdevproxy, or give --state another folder.');
  }
  if (marker.success && v.is(Versions, marker.output)) return marker.output;
  throw refusal(folder, `has a ${MARKER} that is damaged or not ours`, hint);
}

async function admit(folder: string, stored: Versions, binaries: Binaries): Promise<void> {
  const found = await Promise.all([binaries.apiServer, binaries.etcd].map(versionOf));
  const [kubernetes = stored.kubernetes, etcd = stored.etcd] = found.map((each) => each && minorOf(each));
  for (const [name, now, before, remedy] of [
    ['Kubernetes', kubernetes, stored.kubernetes, 'Leave out --kubernetes-version'],
    ['etcd', etcd, stored.etcd, 'Set KUBEBUILDER_ASSETS to a folder with that etcd'],
  ]) {
    if (!now || !before || !isOlder(now, before)) continue;
    const fault = `was written by ${name} ${before}, which is newer than ${now}`;
    throw refusal(folder, fault, `${remedy}, or give --state another folder.`);
  }
  await writeFileAtomically(join(folder, MARKER), markerText({ kubernetes, etcd }), 0o600);
}

/** Creates or checks the folder, and locks it. `sandboxFolder` is the temporary one of this start. */
export async function openState(path: string, sandboxFolder: string): Promise<State> {
  const folder = resolve(path);
  try {
    // This also creates the folder.
    if (!existsSync(folder)) await checkWritable(join(folder, MARKER));
    if ((await stat(folder)).uid !== process.getuid?.()) {
      throw refusal(folder, 'belongs to another user', 'Give --state a folder of your own.');
    }
    await markIfEmpty(folder);
    const stored = await readMarker(folder);
    const lock = await lockState(folder, sandboxFolder);
    await chmod(folder, 0o700);
    return { ...lock, folder, kubernetes: stored.kubernetes, admit: (found) => admit(folder, stored, found) };
  } catch (cause) {
    if (cause instanceof KdevproxyError) throw cause;
    const message = `cannot use the state folder ${folder}: ${systemReason(cause)}`;
    throw new KdevproxyError('INVALID_FILE', message, {
      hint: 'Name a folder that you can write to.',
      cause,
    });
  }
}
