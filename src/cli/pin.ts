import { existsSync } from 'node:fs';
import * as v from 'valibot';
import { invalidOption } from '../base/errors.js';
import { writeFileAtomically } from '../base/files/atomic.js';
import { readTextFile } from '../base/files/text.js';
import { setInYaml } from '../base/files/yaml-edit.js';
import { parseYaml } from '../base/files/yaml.js';
import { printable } from '../base/logger.js';
import { Pins } from '../features/guards/feature.js';
import { askForIdentities, type ClusterIdentity } from '../session/queries.js';
import type { Invocation } from './command.js';
import { CONFIG_FILE, configPath } from './config-file.js';
import { stopSignal } from './signals.js';

const Stored = v.object({ pins: Pins });

const pinsIn = (text: string, path: string) =>
  parseYaml(text, path, CONFIG_FILE).find((each) => v.is(Stored, each))?.pins ?? {};

/** The file's text with this cluster's pin set. Comments, other keys and the kind of line ending stay. */
function withPin(text: string, path: string, { context, server, namespace, uid }: ClusterIdentity): string {
  const stored = pinsIn(text, path);
  // A pin holds for its server too, so one under another name must not go stale.
  const sharing = Object.keys(stored).filter((name) => stored[name]?.server === server);
  for (const name of new Set([context, ...sharing])) {
    const fields = { server, namespace: namespace ?? (stored[name]?.namespace && 'kube-system'), uid };
    for (const [key, value] of Object.entries(fields))
      if (value) text = setInYaml(text, ['pins', name, key], value, path, CONFIG_FILE);
  }
  return text;
}

export default async function pin({ settings, config, terminal }: Invocation): Promise<number> {
  if (settings.sandbox) {
    throw invalidOption(
      'a sandbox is a new cluster at each start, so it cannot be pinned',
      'Name a real cluster with --context.',
    );
  }
  const path = configPath(config);
  const text = existsSync(path) ? await readTextFile(path, CONFIG_FILE) : '';
  const clusters = await askForIdentities(
    { ...settings, signal: stopSignal() },
    terminal,
    pinsIn(text, path),
  );
  await writeFileAtomically(
    path,
    clusters.reduce((edited, cluster) => withPin(edited, path, cluster), text),
  );
  for (const { context, server, namespace, uid } of clusters) {
    const whose = namespace ? `, the UID of the namespace ${namespace},` : '';
    process.stdout.write(`${printable(`pinned ${context} (${server}) to ${uid}${whose} in ${path}`)}\n`);
  }
  return 0;
}
