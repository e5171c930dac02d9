import { readdir } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { explain, invalidOption } from '../base/errors.js';
import { type Manifest, MANIFEST_NAME, readManifests } from '../base/files/manifests.js';
import type { Logger } from '../base/logger.js';
import { Applier, checkAddress, groupOf, titleOf } from '../kube/apply.js';
import { apiError, KubeClient } from '../kube/client.js';
import type { Handler } from '../kube/handler.js';
import { hideSecretsInProse } from '../observe/hiding/in-text.js';
import type { Desk } from './desk.js';
import type { Lane } from './lane.js';
import { applyStep, callingStep, type Step } from './scenario.js';

const MAX_DEPTH = 4;
const MAX_FILES = 2000;
const MAX_SAMPLES = 5;
const MEANT_TO_FAIL = /(?:^|[._-])(?:illegal|invalid|bad|broken)[._-]/i;
const PASSED_OVER = /^(?:\..*|node_modules|vendor|target|venv|templates|testdata|crds?|bundle)$/;

/** Where projects keep their samples, the likeliest first. */
const PLACES = [
  /(?:^|\/)config\/samples\//,
  /(?:^|\/)samples?\b/i,
  /(?:^|[/_-])examples?\b/i,
  /^(?!(?:.*\/)?(?:tests?|e2e|hack)\/)/,
];

async function manifestFilesIn(folder: string, depth = 0): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  const found = entries
    .filter((entry) => !(entry.isDirectory() && (PASSED_OVER.test(entry.name) || depth === MAX_DEPTH)))
    .map(async (entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return manifestFilesIn(path, depth + 1);
      return MANIFEST_NAME.test(entry.name) && !MEANT_TO_FAIL.test(entry.name) ? [path] : [];
    });
  return (await Promise.all(found)).flat();
}

/** All of a small config/samples. Otherwise, for each custom kind, the plainest file that has one. */
async function samplesIn(folder: string, kinds: ReadonlySet<string>): Promise<Manifest[]> {
  const files = (await manifestFilesIn(folder)).toSorted().slice(0, MAX_FILES);
  const customKinds = (manifests: readonly Manifest[]) =>
    manifests.map(({ object }) => `${object.kind}.${groupOf(object)}`).filter((kind) => kinds.has(kind));
  for (const place of PLACES) {
    const candidates: Manifest[][] = [];
    // A template or a file with a mistake is no sample.
    for (const file of files.filter((each) => place.test(relative(folder, each))))
      candidates.push(await readManifests([file]).catch(() => []));
    const size = (manifests: readonly Manifest[]) =>
      JSON.stringify(manifests.map(({ object }) => object)).length;
    const all = candidates.flat().filter(({ object }) => object.kind !== 'Kustomization');
    // Samples of one object in several versions or variants cannot stand side by side.
    const areDistinct =
      new Set(
        all.map(
          ({ object }) => `${object.kind} ${JSON.stringify(Reflect.get(Object(object.metadata), 'name'))}`,
        ),
      ).size === all.length;
    if (place === PLACES[0] && all.length <= MAX_SAMPLES && areDistinct && customKinds(all).length > 0)
      return all;
    const covered = new Set<string>();
    const chosen = candidates
      .toSorted((one, other) => size(one) - size(other))
      .filter((manifests) => {
        const news = customKinds(manifests).filter((kind) => !covered.has(kind));
        for (const kind of news) covered.add(kind);
        return news.length > 0;
      });
    if (chosen.length > 0)
      return chosen.flat().filter(({ object }) => object.kind !== 'CustomResourceDefinition');
  }
  return [];
}

/** A scaffold's sample that nobody has filled in would fail every run. */
async function accepted(
  samples: readonly Manifest[],
  { handler, namespace }: Desk,
  logger: Logger,
): Promise<Manifest[]> {
  const dryRun: Handler = (request) =>
    handler(request.method === 'GET' ? request : { ...request, target: `${request.target}&dryRun=All` });
  const applier = new Applier(new KubeClient(dryRun), namespace);
  const kept: Manifest[] = [];
  for (const sample of samples) {
    const refusal = await applier.apply(sample.object).then(() => '', explain);
    // Its namespace is made with it.
    if (!refusal || /namespaces ".*" not found/.test(refusal)) kept.push(sample);
    else logger.warn(`leaving out a sample of ${sample.file}: ${hideSecretsInProse(refusal)}`);
  }
  return kept;
}

/** The scenario of a project that was given none: create its samples, delete them, and create them again. */
export async function sampleSteps(
  folders: readonly string[],
  { world, desk }: Lane,
  logger: Logger,
): Promise<Step[]> {
  const kinds = new Set(
    world.kinds.filter(({ isCustom }) => isCustom).map(({ kind, group }) => `${kind}.${group}`),
  );
  let samples: Manifest[] = [];
  for (const folder of folders)
    if (samples.length === 0) samples = await accepted(await samplesIn(folder, kinds), desk, logger);
  if (samples.length === 0) {
    throw invalidOption(
      `check has no steps, and found no sample of a custom resource in ${folders[0]}`,
      'Give the steps, as in --step sample.yaml --step "kubectl delete -f sample.yaml".',
    );
  }
  const files = [...new Set(samples.map(({ file }) => relative('', file)))].join(', ');
  logger.info(`the steps create, delete and create again ${files}`);
  const objects = samples.map(({ object }) => object).filter(({ kind }) => kind !== 'Namespace');
  const namespaces = [
    ...new Set(objects.flatMap((object) => checkAddress(object).metadata.namespace ?? [])),
  ].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  const remove = callingStep('delete the samples', 'delete', async ({ client, namespace }) => {
    const applier = new Applier(client, namespace);
    for (const object of objects.toReversed()) {
      const answer = await client.send('DELETE', await applier.pathOf(object), {
        body: { propagationPolicy: 'Background' },
      });
      if (answer.status >= 300 && answer.status !== 404)
        throw apiError(`deleting the ${titleOf(object)}`, answer);
    }
  });
  const create = (name: string) => applyStep(name, 'create', [...namespaces, ...objects]);
  return [create('create the samples'), remove, create('create the samples again')];
}
