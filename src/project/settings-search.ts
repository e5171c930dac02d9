import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import * as v from 'valibot';
import { MANIFEST, manifestsIn } from '../base/files/manifests.js';
import { readTextFile } from '../base/files/text.js';
import { CHART_NAME, kustomizationIn, PROJECT_FILES } from './rendering/inputs.js';

const MAX_DEPTH = 4;
/** A search must not hold up the start in a huge tree. */
const MAX_FOLDERS = 500;
const MAX_FILES = 500;
/** Other people's CRDs, and copies of the project's own, live here. */
const ELSEWHERE =
  /^(\..*|node_modules|vendor|third[-_]party|venv|env|site-packages|target|build|dist|out|bin|bundles?|docs?|hack|molecule|e2e|tests?|test[-_]?data|fixtures|examples?|samples?)$/;
const CRD_FOLDER = /^crds?$/;
const SAYS_CRD = /^kind: *["']?CustomResourceDefinition\b/m;

const WholeCrd = v.object({
  apiVersion: v.literal('apiextensions.k8s.io/v1'),
  metadata: v.object({ name: v.string() }),
  spec: v.object({ group: v.string() }),
});

/** Nearest first. A folder that is a project of its own is left out. */
async function yamlFilesIn(root: string): Promise<string[]> {
  const files: string[] = [];
  const queue = [{ folder: root, depth: 0 }];
  for (const { folder, depth } of queue) {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    if (depth > 0 && entries.some(({ name }) => PROJECT_FILES.includes(name))) continue;
    for (const entry of entries.toSorted((one, other) => (one.name < other.name ? -1 : 1))) {
      const path = join(folder, entry.name);
      if (entry.isFile() && /^[^.].*\.ya?ml$/.test(entry.name)) files.push(path);
      const isOpen = entry.isDirectory() && !ELSEWHERE.test(entry.name);
      if (isOpen && depth < MAX_DEPTH && queue.length < MAX_FOLDERS)
        queue.push({ folder: path, depth: depth + 1 });
    }
  }
  return files;
}

function chartOf(file: string): string | undefined {
  const chart = /^(.*)\/templates\//.exec(file)?.[1];
  return chart && existsSync(join(chart, CHART_NAME)) ? chart : undefined;
}

/** A broken file counts under its own name, so that its mistake is reported. */
async function crdNamesIn(text: string, file: string): Promise<string[]> {
  const manifests = await manifestsIn(text, file).catch(() => undefined);
  return manifests?.flatMap(({ object }) => (v.is(WholeCrd, object) ? [object.metadata.name] : [])) ?? [file];
}

/** For frameworks that leave the place to the author. Of two copies of a CRD, the likelier original is taken. */
export async function searchCrds(root: string): Promise<string[]> {
  const isNamedSo = (file: string) => Number(/crd/i.test(file.slice(root.length)));
  const files = (await yamlFilesIn(root)).toSorted((one, other) => isNamedSo(other) - isNamedSo(one));
  const known = new Set<string>();
  const [plain, charts] = [new Set<string>(), new Set<string>()];
  for (const file of files.slice(0, MAX_FILES)) {
    const text = await readTextFile(file, MANIFEST).catch(() => '');
    if (!SAYS_CRD.test(text)) continue;
    const chart = chartOf(file);
    if (chart) charts.add(chart);
    if (chart || file.slice(root.length).includes('/templates/')) continue;
    const names = await crdNamesIn(text, file);
    if (names.length === 0 || names.some((name) => known.has(name))) continue;
    for (const name of names) known.add(name);
    // The whole folder, so that a CRD that is added later is seen.
    const folder = dirname(file);
    plain.add(
      folder !== root && CRD_FOLDER.test(basename(folder)) && !kustomizationIn(folder) ? folder : file,
    );
  }
  return plain.size > 0 ? [...plain] : [...charts].slice(0, 1);
}
