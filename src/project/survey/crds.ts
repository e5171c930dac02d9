import { existsSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { MANIFEST_NAME, parseManifests } from '../../base/files/manifests.js';
import { isFolder } from '../../base/processes/programs.js';
import { kustomizationIn } from '../rendering/inputs.js';
import { writtenRecipe } from './make.js';
import { chartOf, type ManifestFile } from './manifest-files.js';
import type { Tree } from './tree.js';

const SAYS_CRD = /kind["']?\s*:\s*["']?CustomResourceDefinition\b/;
const BLOCK_CRD = /^kind: *["']?CustomResourceDefinition\b/m;

const WholeCrd = v.object({
  apiVersion: v.literal('apiextensions.k8s.io/v1'),
  kind: v.literal('CustomResourceDefinition'),
  metadata: v.object({ name: v.string() }),
  spec: v.object({ group: v.string(), names: v.optional(v.unknown()) }),
});

interface CrdFile extends ManifestFile {
  readonly names: readonly string[];
}

/** Patches are left out. A project's CRDs can be megabytes, so the usual form is not parsed. */
function crdNamesIn({ file, text }: ManifestFile): string[] {
  return text.split(/^---.*\n/m).flatMap((document) => {
    if (!SAYS_CRD.test(document)) return [];
    const name = /^metadata:\n(?:.*\n)*? {2}name: *["']?([\w.-]+)/m.exec(document)?.[1];
    if (name && BLOCK_CRD.test(document))
      return /^apiVersion:.*\/v1\b/m.test(document) && /^ +group:/m.test(document) ? [name] : [];
    // A broken file counts under its own name, so that its mistake is reported.
    const objects = attempt(() => parseManifests(document, file));
    if (!objects) return BLOCK_CRD.test(document) ? [file] : [];
    return objects.flatMap((object) => (v.is(WholeCrd, object) ? [object.metadata.name] : []));
  });
}

/** kubebuilder's layout, which operator-sdk has for Go, Helm and Ansible too. */
export function scaffoldedCrds(root: string, tree: Tree): string[] | undefined {
  const [folder, bases] = [join(root, 'config/crd'), join(root, 'config/crd/bases')];
  const makefile = tree.text(join(root, 'Makefile'));
  const isGenerated = writtenRecipe(makefile, 'manifests')?.includes('config=config/crd/bases');
  const kustomization = kustomizationIn(folder);
  // A project that has moved its CRDs may have left the scaffold's list behind.
  const listed = [...tree.text(kustomization ?? '').matchAll(/^ *- +(bases\/\S+)/gm)];
  const isStale = !isGenerated && listed.some(([, name]) => !existsSync(join(folder, name!)));
  // Only the kustomization knows of conversion webhooks.
  if (kustomization && !isStale) return [folder];
  const isToCome = isGenerated && ['api', 'apis'].some((name) => isFolder(join(root, name)));
  return isFolder(bases) || isToCome ? [bases] : undefined;
}

/** The whole folder where that adds nothing else, so that a CRD that is added later is seen. */
function pathsFor(files: readonly string[], all: readonly CrdFile[], root: string, tree: Tree): string[] {
  const folder = dirname(files[0]!);
  const others = all.filter(({ file }) => file.startsWith(`${folder}/`) && !files.includes(file));
  if (!/crd/i.test(relative(root, folder)) || others.length > 0) return [...files];
  const lists = (at: string) => {
    const kustomization = kustomizationIn(at);
    return kustomization && files.every((file) => tree.text(kustomization).includes(relative(at, file)));
  };
  if (basename(folder) === 'bases' && lists(dirname(folder))) return [dirname(folder)];
  const isPlain =
    !kustomizationIn(folder) && tree.filesIn(tree.folders(folder), MANIFEST_NAME).length === files.length;
  return isPlain || lists(folder) ? [folder] : [...files];
}

const domainOf = (name: string) => name.split('.').slice(1).slice(-2).join('.');

/** For projects that leave the place to the author. Of two copies of a CRD, the likelier original is taken. */
export function searchCrds(manifests: readonly ManifestFile[], root: string, tree: Tree): string[] {
  const saying = manifests.filter(
    ({ text }) => text.includes('CustomResourceDefinition') && SAYS_CRD.test(text),
  );
  const all = saying
    .filter(({ isTemplate }) => !isTemplate)
    .map((each): CrdFile => ({ ...each, names: crdNamesIn(each) }))
    .filter(({ names }) => names.length > 0);
  const rank = ({ file, isExample }: CrdFile) =>
    [
      // Some projects keep their only CRDs among their examples, in a folder of their own.
      isExample && !/crd/i.test(relative(root, dirname(file))),
      !/crd/i.test(relative(root, file)),
      file.endsWith('.json'),
      isExample,
      // Generators write there, and the other copies follow later.
      !relative(root, file).startsWith('config/'),
    ].reduce((sum, holds) => sum * 2 + Number(holds), 0);
  const known = new Set<string>();
  const byFolder = new Map<string, string[]>();
  for (const { file, names, isExample } of all.toSorted((one, other) => rank(one) - rank(other))) {
    const siblings = byFolder.get(dirname(file));
    // Other projects' CRDs lie about too, for monitoring or for a demo.
    const isKin = [...known].some((name) => domainOf(name) === domainOf(names[0]!));
    const isOurs = !isExample && (isKin || /^crds?$/.test(basename(dirname(file))));
    if (names.some((name) => known.has(name)) || !(known.size === 0 || siblings || isOurs)) continue;
    for (const name of names) known.add(name);
    byFolder.set(dirname(file), [...(siblings ?? []), file]);
  }
  const charts = saying
    .filter(({ text, isTemplate, isExample }) => isTemplate && !isExample && BLOCK_CRD.test(text))
    .flatMap(({ file }) => chartOf(file) ?? []);
  const hasOwn = all.some(({ isExample }) => !isExample);
  if (!hasOwn && charts.length > 0)
    return [charts.find((chart) => /crd/.test(basename(chart))) ?? charts[0]!];
  return [...byFolder.values()].flatMap((files) => pathsFor(files, all, root, tree));
}
