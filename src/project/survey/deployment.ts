import { basename, dirname, join } from 'node:path';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { explain } from '../../base/errors.js';
import { MANIFEST } from '../../base/files/manifests.js';
import { isWithin } from '../../base/files/walk.js';
import { parseYaml } from '../../base/files/yaml.js';
import { ignore } from '../../base/ignore.js';
import type { Environment } from '../../base/processes/programs.js';
import { argumentsOf } from '../../pod/arguments.js';
import type { OwnDeployment } from '../own-deployment.js';
import { KUSTOMIZATION_NAMES, kustomizationIn, kustomizeInputs } from '../rendering/inputs.js';
import { ManifestPath } from '../rendering/render.js';
import { subcommandOf } from './arguments.js';
import { chartOf, type ManifestFile, manifestFilesIn } from './manifest-files.js';
import { EXAMPLES, foldersUp, type Tree } from './tree.js';
import { holdsSecretToFill } from './webhooks.js';
import {
  type Definition,
  type Identity,
  ownWorkload,
  type Workload,
  workloadOf,
  workloadsIn,
} from './workloads.js';

const REMOTE_RESOURCE = /^ *- *["']?(https?:\/\/|git@|(github|gitlab)\.com\/)|^helmCharts:/m;
/** An operator starts as well without these. */
const TUNING = /^(GO[A-Z]+|ANSIBLE_\w+|RUST_LOG|LOG_LEVEL)$/;
const WEBHOOK_SERVER = /(webhooks?|admission)$/;
const Naming = v.fallback(
  v.object({ namespace: v.nullish(v.string()), namePrefix: v.nullish(v.string()) }),
  {},
);

export interface Deployed {
  readonly deployment: OwnDeployment;
  readonly container: Definition['container'];
}

interface Search {
  readonly deployed?: Deployed | undefined;
  /** Another workload beside it serves the project's webhooks. */
  readonly hasWebhookServer?: boolean;
  readonly makesCertificate?: boolean;
  /** For such an operator, the folders of the kustomization that has both it and its Secret. */
  readonly installed?: readonly string[] | undefined;
  /** Why its chart or kustomization could not be rendered. */
  readonly problem?: string;
}

const isLocal = (folders: readonly string[], tree: Tree) =>
  !folders.some((each) => REMOTE_RESOURCE.test(tree.text(kustomizationIn(each) ?? '')));

/** The folders of a kustomization that installs the workload and one of the Secrets: the default, or the smallest. */
async function kustomizationWith(
  workload: string,
  secrets: readonly string[],
  among: readonly ManifestFile[],
  tree: Tree,
) {
  const tops = among.filter(({ file }) => KUSTOMIZATION_NAMES.includes(basename(file)));
  const fitting = (await Promise.all(tops.map(({ file }) => kustomizeInputs(dirname(file)))))
    .filter(
      ({ files, folders }) =>
        files.includes(workload) && secrets.some((file) => files.includes(file)) && isLocal(folders, tree),
    )
    .toSorted((one, other) => one.files.length - other.files.length);
  return (fitting.find(({ folders }) => basename(folders[0]!) === 'default') ?? fitting[0])?.folders;
}

/** The folders of the kustomization that installs the file, its own first. It must have nothing to download. */
async function kustomizationOf(file: string, top: string, tree: Tree): Promise<readonly string[]> {
  // A scaffold's start is spared the reading of all its kustomizations.
  const usual = [join(file, '../../default'), dirname(file)];
  if (
    file.endsWith('/manager/manager.yaml') &&
    /^ *- \.\.\/manager$/m.test(tree.text(kustomizationIn(usual[0]!) ?? '')) &&
    isLocal(usual, tree)
  )
    return usual;
  const above = foldersUp(dirname(file), top);
  for (const folder of [...above.map((each) => join(each, 'default')), ...above.slice(0, 3).toReversed()]) {
    const { files, folders } = await kustomizeInputs(folder);
    if (files.includes(file) && isLocal(folders, tree)) return folders;
  }
  return [];
}

/** No kustomization below the first renames anything, so that one tells the workload's name by itself. */
function isNamedAtTop(folders: readonly string[], tree: Tree): boolean {
  const [own = '', ...others] = folders.map((each) => tree.text(kustomizationIn(each) ?? ''));
  return (
    !/^nameSuffix:/m.test(own) && !others.some((text) => /^(namePrefix|nameSuffix|namespace):/m.test(text))
  );
}

/** A plain file's ConfigMaps and account lie beside it, unless its folder holds several ways to install it. */
function plainSourceOf(workload: Workload, all: readonly Workload[], top: string): string {
  const folder = dirname(workload.file);
  const isTwin = (other: Workload) =>
    other !== workload && isWithin(other.file, folder) && other.labels[0] === workload.labels[0];
  const isShared = folder === top || EXAMPLES.test(basename(folder)) || !!kustomizationIn(folder);
  return isShared || all.some(isTwin) ? workload.file : folder;
}

/** A renderer may quote whole objects. */
const shortened = (text: string) => (text.length > 300 ? `${text.slice(0, 300)}...` : text);

function deployed(source: string, { kind, metadata, container }: Definition): Deployed {
  const { name, namespace, labels } = metadata;
  return {
    deployment: { source, kind, name, namespace: namespace ?? undefined, container: container.name, labels },
    container,
  };
}

/** As it is written, under the name that its kustomization gives it. */
function unrendered(source: string, definition: Definition, tree: Tree): Deployed {
  const file = kustomizationIn(source);
  const settings = file && attempt(() => parseYaml(tree.text(file), file, MANIFEST)[0]);
  const { namespace, namePrefix } = v.parse(Naming, settings);
  const { metadata } = definition;
  const naming = { name: `${namePrefix ?? ''}${metadata.name}`, namespace: namespace ?? metadata.namespace };
  return deployed(source, { ...definition, metadata: { ...metadata, ...naming } });
}

async function rendered(source: string, workload: Workload, identity: Identity, env: Environment) {
  const path = new ManifestPath(source, {
    environment: () => Promise.resolve(env),
    warn: ignore,
    isOwnPartEnough: true,
  });
  const manifests = await path.read();
  const all = manifests.flatMap(({ object }) => workloadOf(object, source));
  const same = all.filter(({ labels }) => workload.definition && labels[0]!.endsWith(workload.labels[0]!));
  const found = same.length === 1 || all.length === 1 ? (same[0] ?? all[0]) : ownWorkload(all, identity);
  return found?.definition && deployed(source, found.definition);
}

export const givesMore = ({ container }: Deployed) =>
  container.env.some(({ name }) => !TUNING.test(name)) ||
  container.envFrom.length > 0 ||
  subcommandOf(argumentsOf(container) ?? []).length > 0;

export function plainVariablesOf({ container, deployment }: Deployed): Record<string, string> {
  const pairs = container.env.flatMap(({ name, value, valueFrom }): [string, string][] => {
    const text =
      valueFrom?.fieldRef?.fieldPath === 'metadata.namespace' ? (deployment.namespace ?? 'default') : value;
    return text === undefined ? [] : [[name, text]];
  });
  return Object.fromEntries(pairs);
}

/** The nearest workload that runs the program. A run target states the arguments, which spares the rendering. */
export async function findDeployment(
  identity: Identity & { readonly folder: string },
  scopes: readonly string[],
  hasRunTarget: boolean,
  { tree, env }: { readonly tree: Tree; readonly env: Environment },
): Promise<Search> {
  for (const scope of scopes) {
    // A scaffold has it in config/, and then nothing else is read.
    for (const place of [join(scope, 'config'), scope]) {
      const files = manifestFilesIn(place, tree, identity.folder);
      const all = workloadsIn(files);
      const workload = ownWorkload(all, identity);
      if (!workload) continue;
      const { file, definition } = workload;
      const others = all.filter((other) => other !== workload && !other.isExample);
      const hasWebhookServer = others.some(({ labels }) => WEBHOOK_SERVER.test(labels[0]!));
      const secrets = hasWebhookServer ? [] : files.filter(holdsSecretToFill).map((each) => each.file);
      const makesCertificate = secrets.length > 0;
      const whole = makesCertificate ? await kustomizationWith(file, secrets, files, tree) : undefined;
      const signs = { hasWebhookServer, makesCertificate, installed: whole };
      const written = (source: string) => definition && unrendered(source, definition, tree);
      const folders = definition ? (whole ?? (await kustomizationOf(file, scope, tree))) : [];
      const source = chartOf(file) ?? folders[0];
      if (!source) return { ...signs, deployed: written(plainSourceOf(workload, all, scope)) };
      if (hasRunTarget && folders.length > 0 && isNamedAtTop(folders, tree))
        return { ...signs, deployed: written(source) };
      return rendered(source, workload, identity, env).then(
        (found) => ({ ...signs, deployed: found ?? written(file) }),
        (error: unknown) => ({
          ...signs,
          deployed: written(file),
          problem: shortened(explain(error)),
        }),
      );
    }
  }
  return {};
}
