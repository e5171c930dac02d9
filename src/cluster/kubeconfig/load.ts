import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import * as v from 'valibot';
import { codeOf, KdevproxyError } from '../../base/errors.js';
import { MIB } from '../../base/files/text.js';
import { readYamlFile, type YamlFileKind } from '../../base/files/yaml.js';
import type { EntryPlace } from './remote.js';

/** As kubectl reads it. */
export const KUBECONFIG_FILE: YamlFileKind = {
  noun: 'kubeconfig',
  code: 'INVALID_KUBECONFIG',
  maxBytes: 16 * MIB,
  maxWords: 500_000,
  allowDuplicateKeys: true,
  firstDocumentOnly: true,
};

export type EntryKind = 'cluster' | 'user' | 'context';

/** Unchecked until it is used, so that a broken entry is no obstacle to the others. */
export interface Entry extends EntryPlace {
  readonly kind: EntryKind;
  readonly value: unknown;
  /** Its own file has the name twice. */
  readonly ambiguous: boolean;
}

export interface Kubeconfig {
  /** Every file that was looked for, and those that exist. */
  readonly files: readonly string[];
  readonly found: readonly string[];
  readonly currentContext: string | undefined;
  readonly entries: Readonly<Record<EntryKind, ReadonlyMap<string, Entry>>>;
}

const Name = v.pipe(v.union([v.string(), v.number(), v.boolean()]), v.transform(String));
const Named = v.looseObject({ name: Name });
const List = v.nullish(v.array(v.unknown()), []);
const Document = v.object({
  kind: v.nullish(v.picklist(['Config', ''])),
  'current-context': v.nullish(Name),
  clusters: List,
  users: List,
  contexts: List,
});
type Document = v.InferOutput<typeof Document>;

/** kubectl's order: the flag, else the `KUBECONFIG` list, else the file in the home folder. */
export function kubeconfigPaths(explicit: string | undefined): string[] {
  const listed = process.env['KUBECONFIG'];
  if (explicit) return [resolve(explicit)];
  if (!listed) return [join(homedir(), '.kube', 'config')];
  return [...new Set(listed.split(delimiter).flatMap((path) => (path ? [resolve(path)] : [])))];
}

async function readDocument(file: string): Promise<Document> {
  const [first] = await readYamlFile(file, KUBECONFIG_FILE);
  const parsed = v.safeParse(Document, Array.isArray(first) ? null : (first ?? {}));
  if (parsed.success) return parsed.output;
  const field = v.getDotPath(parsed.issues[0]);
  const expected = field === 'kind' ? 'Config' : field === 'current-context' ? 'a name' : 'a list';
  const reason = field ? `"${field}" is not ${expected}` : 'it has no clusters, users and contexts';
  throw new KdevproxyError('INVALID_KUBECONFIG', `${file} is not a kubeconfig: ${reason}`, {
    hint: 'Check that it is the right file, or download it again.',
  });
}

function mergeEntries(kind: EntryKind, documents: ReadonlyMap<string, Document>): Map<string, Entry> {
  const merged = new Map<string, Entry>();
  for (const [file, document] of documents) {
    for (const item of document[`${kind}s`]) {
      const named = v.safeParse(Named, item);
      if (!named.success) continue;
      const { name, [kind]: value } = named.output;
      const earlier = merged.get(name);
      if (!earlier) merged.set(name, { kind, name, file, value, ambiguous: false });
      else if (earlier.file === file) merged.set(name, { ...earlier, ambiguous: true });
    }
  }
  return merged;
}

/** The first file to set `current-context`, or to have an entry of a name, wins. */
export async function loadKubeconfig(
  files: readonly string[],
  { mustExist = false } = {},
): Promise<Kubeconfig> {
  const documents = new Map<string, Document>();
  for (const file of files) {
    try {
      documents.set(file, await readDocument(file));
    } catch (error) {
      if (mustExist || !(error instanceof Error) || codeOf(error.cause) !== 'ENOENT') throw error;
    }
  }
  return {
    files,
    found: [...documents.keys()],
    currentContext: [...documents.values()]
      .map((document) => document['current-context'] ?? undefined)
      .find(Boolean),
    entries: {
      cluster: mergeEntries('cluster', documents),
      user: mergeEntries('user', documents),
      context: mergeEntries('context', documents),
    },
  };
}
