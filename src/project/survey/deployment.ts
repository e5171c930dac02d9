import { basename, dirname, join } from 'node:path';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { explain } from '../../base/errors.js';
import { MANIFEST } from '../../base/files/manifests.js';
import { parseYaml } from '../../base/files/yaml.js';
import { ignore } from '../../base/ignore.js';
import type { Environment } from '../../base/processes/programs.js';
import { argumentsOf } from '../../pod/arguments.js';
import type { OwnDeployment } from '../own-deployment.js';
import { kustomizationIn, kustomizeInputs } from '../rendering/inputs.js';
import { ManifestPath } from '../rendering/render.js';
import { subcommandOf } from './arguments.js';
import { chartOf, manifestFilesIn } from './manifest-files.js';
import { EXAMPLES, foldersUp, isWithin, type Tree } from './tree.js';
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
  /** Why its chart or kustomization could not be rendered. */
  readonly problem?: string;
}

/** The kustomization that installs the file, if one does with nothing to download. */
async function kustomizationOf(file: string, top: string, tree: Tree): Promise<string | undefined> {
  const above = foldersUp(dirname(file), top);
  for (const folder of [...above.map((each) => join(each, 'default')), ...above.slice(0, 3).toReversed()]) {
    const { files, folders } = await kustomizeInputs(folder);
    const isRemote = folders.some((each) => REMOTE_RESOURCE.test(tree.text(kustomizationIn(each)!)));
    if (files.includes(file) && !isRemote) return folder;
  }
  return undefined;
}

/** No kustomization below it renames anything, so it tells the workload's name by itself. */
async function isNamedAtTop(folder: string, tree: Tree): Promise<boolean> {
  const [own = '', ...others] = (await kustomizeInputs(folder)).folders.map((each) =>
    tree.text(kustomizationIn(each)!),
  );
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
  const path = new ManifestPath(source, { environment: () => Promise.resolve(env), warn: ignore });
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
      const all = workloadsIn(manifestFilesIn(place, tree, identity.folder));
      const workload = ownWorkload(all, identity);
      if (!workload) continue;
      const { file, definition } = workload;
      const others = all.filter((other) => other !== workload && !other.isExample);
      const hasWebhookServer = others.some(({ labels }) => WEBHOOK_SERVER.test(labels[0]!));
      const written = (source: string) => definition && unrendered(source, definition, tree);
      const source = chartOf(file) ?? (await kustomizationOf(file, scope, tree));
      if (!source) return { hasWebhookServer, deployed: written(plainSourceOf(workload, all, scope)) };
      if (definition && hasRunTarget && (await isNamedAtTop(source, tree)))
        return { hasWebhookServer, deployed: written(source) };
      return rendered(source, workload, identity, env).then(
        (found) => ({ hasWebhookServer, deployed: found }),
        (error: unknown) => ({ hasWebhookServer, deployed: written(file), problem: explain(error) }),
      );
    }
  }
  return {};
}
