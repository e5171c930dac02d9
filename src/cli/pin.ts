import { existsSync } from 'node:fs';
import * as v from 'valibot';
import { isMap, isScalar } from 'yaml';
import { invalidOption } from '../base/errors.js';
import { writeFileAtomically } from '../base/files/atomic.js';
import { readTextFile } from '../base/files/text.js';
import { parseYamlDocuments } from '../base/files/yaml-documents.js';
import { printable } from '../base/logger.js';
import { type GuardOptions, Pins } from '../features/guards/feature.js';
import { askForIdentities, type ClusterIdentity } from '../session/queries.js';
import type { Invocation } from './command.js';
import { CONFIG_FILE, configPath } from './config-file.js';
import { stopSignal } from './signals.js';

/** The file's text with the pins set. Comments, other keys and the kind of line ending stay. */
function withPins(text: string, path: string, clusters: readonly ClusterIdentity[]): string {
  const documents = parseYamlDocuments(text.replaceAll('\r\n', '\n'), path, CONFIG_FILE);
  const document = documents.find(({ contents }) => isMap(contents)) ?? documents[0]!;
  const settings = isMap(document.contents) ? document.contents : document.createNode({});
  if (settings !== document.contents) {
    const { commentBefore, comment } = document.contents ?? {};
    Object.assign(document, { contents: Object.assign(settings, { commentBefore, comment }) });
  }
  const stored: unknown = document.get('pins');
  const pins = isMap(stored) ? stored : document.createNode({});
  if (pins !== stored) document.set('pins', pins);

  for (const { context, server, namespace, uid } of clusters) {
    // A pin holds for its server too, so one under another name must not go stale.
    const sharing = pins.items.filter(({ value }) => isMap(value) && value.get('server') === server);
    for (const name of [context, ...sharing.map(({ key }) => (isScalar(key) ? key.value : key))]) {
      if (!pins.has(name)) pins.set(name, document.createNode({}));
      pins.setIn([name, 'server'], server);
      if (namespace) pins.setIn([name, 'namespace'], namespace);
      else pins.deleteIn([name, 'namespace']);
      pins.setIn([name, 'uid'], uid);
    }
  }
  const written = documents
    .map((each) => each.toString({ lineWidth: 0, flowCollectionPadding: false }))
    .join('');
  return text.includes('\r\n') ? written.replaceAll('\n', '\r\n') : written;
}

const Stored = v.object({ pins: Pins });

function pinsIn(text: string, path: string): GuardOptions['pins'] {
  const documents = parseYamlDocuments(text, path, CONFIG_FILE).map((document): unknown => document.toJS());
  return documents.find((each) => v.is(Stored, each))?.pins;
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
  await writeFileAtomically(path, withPins(text, path, clusters));
  for (const { context, server, namespace, uid } of clusters) {
    const whose = namespace ? `, the UID of the namespace ${namespace},` : '';
    process.stdout.write(`${printable(`pinned ${context} (${server}) to ${uid}${whose} in ${path}`)}\n`);
  }
  return 0;
}
