import { stat } from 'node:fs/promises';
import { isMap, isNode, isScalar, isSeq, type YAMLMap } from 'yaml';
import { KdevproxyError } from '../../base/errors.js';
import { writeFileAtomically } from '../../base/files/atomic.js';
import { readTextFile } from '../../base/files/text.js';
import { parseYamlDocuments } from '../../base/files/yaml-documents.js';
import { KUBECONFIG_FILE } from './load.js';
import type { EntryPlace } from './remote.js';

function providerConfig(text: string, { name, file }: EntryPlace): YAMLMap | undefined {
  const users = parseYamlDocuments(text, file, KUBECONFIG_FILE)[0]?.get('users');
  const entry = isSeq(users) && users.items.find((item) => isMap(item) && String(item.get('name')) === name);
  const config = isMap(entry) && entry.getIn(['user', 'auth-provider', 'config']);
  return isMap(config) ? config : undefined;
}

const pairOf = (config: YAMLMap, key: string) =>
  config.items.findLast((pair) => isScalar(pair.key) && pair.key.value === key);

const rangeOf = (node: unknown) => (isNode(node) && node.range) || undefined;

/** Changes the text in place: writing the document out again would reformat the user's file. */
function withValue(text: string, config: YAMLMap, key: string, value: string): string {
  // A JSON string is valid in both formats.
  const quoted = JSON.stringify(value);
  const pair = pairOf(config, key);
  const [keyStart = 0, keyEnd = 0] = rangeOf((pair ?? pairOf(config, 'refresh-token'))?.key) ?? [];
  if (pair) {
    const end = text.slice(0, rangeOf(pair.value)?.[1] ?? keyEnd).trimEnd().length;
    return `${text.slice(0, keyEnd)}: ${quoted}${text.slice(end)}`;
  }
  const indent = /\r?\n[ \t]*$/.exec(text.slice(Math.max(0, keyStart - 200), keyStart))?.[0] ?? ' ';
  const added = config.flow ? `"${key}": ${quoted},` : `${key}: ${quoted}`;
  return text.slice(0, keyStart) + added + indent + text.slice(keyStart);
}

/** Saves refreshed OIDC tokens, unless the entry no longer has the refresh token that `replaces` names. */
export async function saveOidcTokens(
  user: EntryPlace,
  replaces: string,
  tokens: Readonly<Record<'id-token' | 'refresh-token', string>>,
): Promise<void> {
  const changed = () =>
    new KdevproxyError(
      'INVALID_KUBECONFIG',
      `the user "${user.name}" in ${user.file} cannot be updated in place`,
    );
  // A pipe, as in `--kubeconfig <(...)`, has been read and is gone.
  if (!(await stat(user.file).catch(() => undefined))?.isFile()) throw changed();
  let text = await readTextFile(user.file, KUBECONFIG_FILE);
  let config = providerConfig(text, user);
  if (config?.get('refresh-token') !== replaces) throw changed();
  for (const [key, value] of Object.entries(tokens)) {
    text = withValue(text, config, key, value);
    config = providerConfig(text, user);
    if (config?.get(key) !== value) throw changed();
  }
  await writeFileAtomically(user.file, text);
}
