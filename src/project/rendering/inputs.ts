import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import * as v from 'valibot';
import { MANIFEST } from '../../base/files/manifests.js';
import { readYamlFile } from '../../base/files/yaml.js';
import { isMapping } from '../../base/mapping.js';
import { isFolder } from '../../base/processes/programs.js';

export const KUSTOMIZATION_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
export const CHART_NAME = 'Chart.yaml';
export const PROJECT_FILES = [
  'go.mod',
  'Cargo.toml',
  'package.json',
  'pom.xml',
  'build.gradle',
  'build.gradle.kts',
  'pyproject.toml',
];

/** Where a kustomization names files and folders. A dot leads into a mapping, or into each of a list's. */
const RESOURCE_FIELDS = ['resources', 'bases'];
const PATCH_FIELDS = ['patches', 'patches.path', 'patchesStrategicMerge', 'patchesJson6902.path'];
const PATH_FIELDS = [
  ...RESOURCE_FIELDS,
  ...PATCH_FIELDS,
  'components',
  'crds',
  'configurations',
  'generators',
  'transformers',
  'validators',
  'replacements.path',
  'openapi.path',
  'helmCharts.valuesFile',
  'helmCharts.additionalValuesFiles',
  ...['files', 'envs', 'env'].flatMap((key) => [`configMapGenerator.${key}`, `secretGenerator.${key}`]),
];
/** These leave the resources as they are. */
const INERT_FIELDS = new Set([...RESOURCE_FIELDS, 'apiVersion', 'kind', 'metadata', 'configurations']);
const REMOTE_OR_INLINE = /:\/\/|^git@|^(github|gitlab)\.com\/|\n|: /;

const Dependencies = v.object({
  dependencies: v.array(
    v.object({ name: v.pipe(v.string(), v.regex(/^\w[\w.-]*$/)), repository: v.nullish(v.string()) }),
  ),
});

/** What a rendering reads. */
export interface RenderInputs {
  /** Those of the kustomizations or charts, the first one included. */
  readonly folders: string[];
  /** Some may be missing. */
  readonly files: string[];
}

export interface KustomizeInputs extends RenderInputs {
  readonly resources: string[];
  /** Rendering gives the files of `resources` and nothing else. */
  isPlainList: boolean;
  hasCharts: boolean;
}

export const kustomizationIn = (folder: string): string | undefined =>
  KUSTOMIZATION_NAMES.map((name) => join(folder, name)).find(existsSync);

/** The renderer has the last word on a broken file. */
async function readSettings(file: string): Promise<unknown> {
  return (await readYamlFile(file, MANIFEST).catch(() => []))[0];
}

function textsAt(value: unknown, [key, ...rest]: readonly string[]): string[] {
  return [value].flat().flatMap((item) => {
    if (key === undefined) return typeof item === 'string' ? [item] : [];
    return isMapping(item) ? textsAt(item[key], rest) : [];
  });
}

const entriesIn = (settings: unknown, fields: readonly string[]) =>
  fields.flatMap((field) => textsAt(settings, field.split('.')));

function pathsIn(settings: unknown, fields: readonly string[], folder: string): string[] {
  return (
    entriesIn(settings, fields)
      .filter((entry) => !REMOTE_OR_INLINE.test(entry))
      // A generator's file may have its key in front.
      .map((entry) => resolve(folder, entry.replace(/^[^=/]*=/, '')))
  );
}

export async function kustomizeInputs(
  folder: string,
  found: KustomizeInputs = { folders: [], files: [], resources: [], isPlainList: true, hasCharts: false },
): Promise<KustomizeInputs> {
  const file = kustomizationIn(folder);
  // The limit ends a loop of symbolic links.
  if (!file || found.folders.includes(folder) || folder.length > 1000) return found;
  found.folders.push(folder);
  found.files.push(file);
  const settings = await readSettings(file);
  found.isPlainList &&=
    isMapping(settings) &&
    Object.entries(settings).every(([key, value]) => value === null || INERT_FIELDS.has(key)) &&
    !entriesIn(settings, RESOURCE_FIELDS).some((entry) => REMOTE_OR_INLINE.test(entry));
  found.resources.push(...pathsIn(settings, RESOURCE_FIELDS, folder).filter((path) => !isFolder(path)));
  for (const path of pathsIn(settings, PATH_FIELDS, folder)) {
    if (isFolder(path)) await kustomizeInputs(path, found);
    else found.files.push(path);
  }
  const [chartHome = 'charts'] = entriesIn(settings, ['helmGlobals.chartHome']);
  for (const name of entriesIn(settings, ['helmCharts.name'])) {
    found.hasCharts = true;
    // One that kustomize has yet to pull from its repository is not there.
    const chart = resolve(folder, chartHome, name);
    if (isFolder(chart)) found.files.push(...(await chartInputs(chart)).files);
  }
  return found;
}

/** The patch files that a kustomization in `folder`, or in the one above, applies. */
export async function patchFilesAround(folder: string): Promise<string[]> {
  const file = kustomizationIn(folder) ?? kustomizationIn(dirname(resolve(folder)));
  return file ? pathsIn(await readSettings(file), PATCH_FIELDS, dirname(file)).filter(existsSync) : [];
}

/** The folders of a chart's `file://` dependencies, by name. */
export async function localDependencies(folder: string): Promise<Map<string, string>> {
  const lists = await Promise.all(
    [CHART_NAME, 'requirements.yaml'].map((name) => readSettings(join(folder, name))),
  );
  const all = lists.flatMap((list) => (v.is(Dependencies, list) ? list.dependencies : []));
  const local = all.flatMap(({ name, repository }) =>
    repository?.startsWith('file://')
      ? [[name, resolve(folder, repository.slice('file://'.length))] as const]
      : [],
  );
  return new Map(local.filter(([, path]) => existsSync(join(path, CHART_NAME))));
}

export async function chartInputs(
  folder: string,
  found: RenderInputs = { folders: [], files: [] },
): Promise<RenderInputs> {
  if (found.folders.includes(folder)) return found;
  found.folders.push(folder);
  for (const name of (await readdir(folder, { recursive: true })).toSorted()) {
    const path = join(folder, name);
    if (!/(^|\/)\.git(\/|$)/.test(name) && !isFolder(path)) found.files.push(path);
  }
  for (const path of (await localDependencies(folder)).values()) await chartInputs(path, found);
  return found;
}
