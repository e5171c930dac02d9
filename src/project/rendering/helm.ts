import { mkdir, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { MANIFEST, type Manifest, manifestsIn } from '../../base/files/manifests.js';
import { readYamlFile } from '../../base/files/yaml.js';
import { listOf, type OneOrMany } from '../../base/options/options.js';
import { CRD_KIND, CrdSpec } from '../../kube/crd.js';
import { CHART_NAME, localDependencies } from './inputs.js';
import { type Capabilities, findTool, inScratchFolder, render, type Rendering } from './renderers.js';

/** As the flags of `helm install`. */
export interface ChartSettings {
  readonly namespace?: string | undefined;
  /** Wins over `namespace`. */
  readonly releaseNamespace?: string | undefined;
  readonly values?: OneOrMany | undefined;
  readonly set?: OneOrMany | undefined;
  /** Only the chart's own objects are wanted, so dependencies that were never downloaded are left out. */
  readonly isOwnPartEnough?: boolean | undefined;
}

/** `helm install` runs none of the hooks for tests, upgrades and removal. */
const OtherHook = v.object({
  metadata: v.object({
    annotations: v.object({ 'helm.sh/hook': v.pipe(v.string(), v.excludes('install')) }),
  }),
});
const Depending = v.looseObject({ dependencies: v.array(v.looseObject({ name: v.string() })) });
const PACKED = /-v?\d+\.\d+\.\d+.*\.tgz$/;
const Crd = v.object({ kind: v.literal(CRD_KIND), spec: CrdSpec });

/** Helm prints the files of `crds/` before this. */
const FIRST_TEMPLATE = /^---\n# Source: .*\/templates\//m;

/** The cluster as it is once it serves these CRDs too. */
export function withCrds(cluster: Capabilities, manifests: readonly Manifest[]): Capabilities {
  const added = manifests.flatMap(({ object }) => {
    if (!v.is(Crd, object)) return [];
    const { group, names, versions } = object.spec;
    return versions.flatMap(({ name, served }) =>
      served ? [`${group}/${name}`, `${group}/${name}/${names.kind}`] : [],
    );
  });
  return { ...cluster, apis: [...new Set([...cluster.apis, ...added])] };
}

export const capabilityFlags = (cluster: Capabilities | undefined): string[] =>
  cluster ? [`--kube-version=${cluster.version}`, ...cluster.apis.map((api) => `--api-versions=${api}`)] : [];

/** The chart as `helm dependency build` would leave it, made of links. A packed copy that may be stale is left out. */
async function stage(folder: string, staged: string, parents: readonly string[] = []): Promise<void> {
  if (parents.includes(folder)) {
    throw new KdevproxyError('INVALID_FILE', `the chart ${folder} depends on itself`, {
      hint: 'Check the file:// dependencies in its Chart.yaml.',
    });
  }
  const local = await localDependencies(folder);
  const packed = await readdir(join(folder, 'charts')).catch(() => []);
  const names = [
    ...(await readdir(folder)).filter((name) => name !== 'charts' && name !== '.git'),
    ...packed.filter((name) => !local.has(name.replace(PACKED, ''))).map((name) => `charts/${name}`),
  ];
  await mkdir(join(staged, 'charts'), { recursive: true });
  await Promise.all(names.map((name) => symlink(join(folder, name), join(staged, name))));
  for (const [name, path] of local) await stage(path, join(staged, 'charts', name), [...parents, folder]);
}

/** The text of Chart.yaml without the dependencies that are not on this disk. Nothing if it has them all. */
async function withoutMissing(folder: string): Promise<string | undefined> {
  const [chart] = await readYamlFile(join(folder, CHART_NAME), MANIFEST).catch(() => []);
  if (!v.is(Depending, chart)) return undefined;
  const packed = await readdir(join(folder, 'charts')).catch(() => []);
  const present = [
    ...packed.map((name) => name.replace(PACKED, '')),
    ...(await localDependencies(folder)).keys(),
  ];
  const dependencies = chart.dependencies.filter(({ name }) => present.includes(name));
  return dependencies.length < chart.dependencies.length
    ? JSON.stringify({ ...chart, dependencies })
    : undefined;
}

/** The folder's name, as far as Helm's rules for names allow. */
const releaseOf = (folder: string) =>
  basename(folder)
    .toLowerCase()
    .slice(0, 53)
    .match(/[a-z\d]+/g)
    ?.join('-') ?? 'release';

/** What `helm install` would create. Nothing if there is no helm. */
export async function renderChart(
  rendering: Rendering,
  settings: ChartSettings,
): Promise<Manifest[] | undefined> {
  const { path, folder, env, cluster, signal } = rendering;
  const helm = findTool('helm', folder, env);
  if (!helm) return undefined;
  const flags = [
    '--skip-tests',
    `--namespace=${settings.releaseNamespace ?? settings.namespace ?? 'default'}`,
    ...listOf(settings.values).map((file) => `--values=${resolve(file)}`),
    ...listOf(settings.set).map((pair) => `--set=${pair}`),
  ];

  async function install(chart: string): Promise<Manifest[]> {
    const template = (more: readonly string[]) =>
      render(
        helm!,
        ['template', releaseOf(folder), chart, ...flags, ...more],
        `helm template ${path}`,
        rendering,
      );
    const whole = await template(['--include-crds', ...capabilityFlags(cluster)]);
    const cut = FIRST_TEMPLATE.exec(whole)?.index ?? whole.length;
    const crds = await manifestsIn(whole.slice(0, cut), path, signal);
    // An install creates the CRDs of `crds/` first, so its templates find their kinds.
    const later = cluster && withCrds(cluster, crds);
    const rest =
      later?.apis.length === cluster?.apis.length ? whole.slice(cut) : await template(capabilityFlags(later));
    return [...crds, ...(await manifestsIn(rest, path, signal))].filter(
      ({ object }) => !v.is(OtherHook, object),
    );
  }

  const reduced = settings.isOwnPartEnough && (await withoutMissing(folder));
  if (!reduced && (await localDependencies(folder)).size === 0) return install(folder);
  return inScratchFolder(async (staged) => {
    await stage(folder, staged);
    if (reduced) {
      // It is a link to the user's file.
      await rm(join(staged, CHART_NAME));
      await writeFile(join(staged, CHART_NAME), reduced);
    }
    return install(staged);
  });
}
