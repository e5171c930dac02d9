import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import { MIB } from './text.js';
import { readYamlFile, type YamlFileKind } from './yaml.js';

const MANIFEST: YamlFileKind = {
  noun: 'manifest',
  code: 'INVALID_FILE',
  maxBytes: 32 * MIB,
  lenient: true,
  allowDuplicateKeys: true,
};

const AnyObject = v.looseObject({ kind: v.string() });

export interface Manifest {
  readonly file: string;
  readonly object: v.InferOutput<typeof AnyObject>;
}

async function manifestFiles(path: string): Promise<string[]> {
  // A path that cannot be read is reported, with its reason, when it is opened.
  if (!(await stat(path).catch(() => undefined))?.isDirectory()) return [path];
  const names = await readdir(path, { recursive: true });
  return names
    .filter((name) => /\.(ya?ml|json)$/i.test(name) && !/(^|\/)\./.test(name))
    .toSorted()
    .map((name) => join(path, name));
}

function objectsIn(document: unknown): Manifest['object'][] {
  if (!v.is(AnyObject, document)) return [];
  const { kind, items } = document;
  return kind.endsWith('List') && Array.isArray(items) ? items.flatMap(objectsIn) : [document];
}

/** The Kubernetes objects in files and folders. Lists are opened; documents without a kind are skipped. */
export async function readManifests(paths: readonly string[]): Promise<Manifest[]> {
  const files = new Set((await Promise.all(paths.map(manifestFiles))).flat());
  const manifests: Manifest[] = [];
  for (const file of files) {
    const documents = await readYamlFile(file, MANIFEST);
    for (const object of documents.flatMap(objectsIn)) manifests.push({ file, object });
  }
  return manifests;
}
