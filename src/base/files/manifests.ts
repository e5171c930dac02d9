import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import { KdevproxyError } from '../errors.js';
import { isMapping } from '../mapping.js';
import { MIB, readTextFile } from './text.js';
import { inTurns } from './walk.js';
import { type YamlFileKind, yamlValues } from './yaml.js';

export const MANIFEST: YamlFileKind = {
  noun: 'manifest',
  code: 'INVALID_FILE',
  maxBytes: 256 * MIB,
  maxWords: 2_000_000,
  allowDuplicateKeys: true,
  schema: 'kubectl',
};
export const MANIFEST_NAME = /\.(ya?ml|json)$/i;

const AnyObject = v.looseObject({ kind: v.string() });
/** An integer that a number would round is a bigint here. */
export type KubeObject = v.InferOutput<typeof AnyObject>;

export interface Manifest {
  readonly file: string;
  readonly object: KubeObject;
}

function objectsIn(document: unknown, file: string, mayBeOther: boolean): KubeObject[] {
  if (v.is(AnyObject, document)) {
    const { apiVersion, kind, items } = document;
    if (!kind.endsWith('List') || !Array.isArray(items)) return [document];
    // The server's own lists, such as a RoleList, leave the type out of their items.
    const type = kind !== 'List' && { apiVersion, kind: kind.slice(0, -'List'.length) };
    return items.flatMap((item) =>
      objectsIn(isMapping(item) ? { ...type, ...item } : item, file, mayBeOther),
    );
  }
  const looksLikeOne = isMapping(document) && 'apiVersion' in document && 'metadata' in document;
  if (document === null || (mayBeOther && !looksLikeOne)) return [];
  throw new KdevproxyError('INVALID_FILE', `${file} has a document without a kind`, {
    hint: 'Each Kubernetes object needs apiVersion, kind and metadata. Check their spelling.',
  });
}

/** kubectl takes JSON objects that follow one another, as jq prints them. */
const documentsIn = (text: string, file: string) =>
  yamlValues(/^\s*\{/.test(text) ? text.replace(/(?<=\}\r?\n)(?=\{)/g, '--- ') : text, file, MANIFEST);

/** The objects in YAML or JSON, read as kubectl reads them. `name` is how errors speak of the text. */
export function parseManifests(text: string, name: string): KubeObject[] {
  return [...documentsIn(text, name)].flatMap((document) => objectsIn(document, name, false));
}

/** Like `parseManifests`, but it can be aborted, and passes over other YAML, such as a chart's values. */
export async function manifestsIn(text: string, file: string, signal?: AbortSignal): Promise<Manifest[]> {
  const manifests: Manifest[] = [];
  await inTurns(documentsIn(text, file), (document) => {
    signal?.throwIfAborted();
    for (const object of objectsIn(document, file, true)) manifests.push({ file, object });
  });
  return manifests;
}

/** The YAML and JSON files in a folder, at any depth. Anything else stands for itself. */
export async function manifestFiles(path: string): Promise<string[]> {
  // A path that cannot be read is reported, with its reason, when it is opened.
  if (!(await stat(path).catch(() => undefined))?.isDirectory()) return [path];
  const names = await readdir(path, { recursive: true });
  return names
    .filter((name) => MANIFEST_NAME.test(name) && !/(^|\/)\./.test(name))
    .toSorted()
    .map((name) => join(path, name));
}

/** The Kubernetes objects in files and folders, with nothing rendered. */
export async function readManifests(paths: readonly string[], signal?: AbortSignal): Promise<Manifest[]> {
  const found: Manifest[][] = [];
  for (const file of new Set((await Promise.all(paths.map(manifestFiles))).flat())) {
    signal?.throwIfAborted();
    found.push(await manifestsIn(await readTextFile(file, MANIFEST), file, signal));
  }
  return found.flat();
}
