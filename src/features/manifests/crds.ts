import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import * as v from 'valibot';
import { hasCode, KdevproxyError } from '../../base/errors.js';
import { parseExactJson } from '../../base/files/yaml-json.js';
import type { Logger } from '../../base/logger.js';
import { userName } from '../../base/processes/programs.js';
import { poll } from '../../base/waiting.js';
import type { Cluster } from '../../cluster/cluster.js';
import { bodyLimitHint } from '../../cluster/rancher/answers.js';
import { WRITE_QUERY } from '../../kube/apply.js';
import { apiError } from '../../kube/client.js';
import { crdPath, CRDS, CrdSpec, CREATED_BY, ON_OWN_SANDBOX, untilServed } from '../../kube/crd.js';
import { METADATA_ONLY } from '../../kube/discovery.js';
import { localHostOf } from '../../kube/webhooks.js';
import { conversionOf, keepingConversionOf } from './conversion.js';
import { type Crd, CrdMetadata, differ } from './crd-files.js';

/** The answer to a write would repeat the whole schema. */
const BRIEF = { accept: METADATA_ONLY };
const MANAGER = 'kdevproxy';
const MAX_ATTEMPTS = 5;
/** A project can have hundreds, and its cluster can be far away. */
const CONCURRENCY = 8;

const HINTS: Readonly<Record<number, string>> = {
  403: 'Check your rights on CRDs, or have them installed and give --install-crds sandbox.',
  413: "It is too large for that cluster. controller-gen's crd:maxDescLen=0 leaves the descriptions out.",
};

const ManagedFields = v.looseObject({
  manager: v.optional(v.string()),
  fieldsV1: v.optional(v.record(v.string(), v.unknown()), {}),
});
const LiveCrd = v.looseObject({
  metadata: v.looseObject({ ...CrdMetadata.entries, managedFields: v.optional(v.array(ManagedFields), []) }),
  spec: CrdSpec,
});
type LiveCrd = v.InferOutput<typeof LiveCrd>;

export interface CrdOptions {
  readonly isSandbox: boolean;
  /** Replace a CRD whoever made it. */
  readonly overwrite: boolean;
  readonly logger: Logger;
  readonly signal: AbortSignal | undefined;
}

const queryFor = (isSandbox: boolean) => (isSandbox ? `${WRITE_QUERY}&${ON_OWN_SANDBOX}` : WRITE_QUERY);

/** A colleague's CRD is not ours, and neither is one that Helm or kubectl has changed since. */
function whyNotOurs({ metadata }: LiveCrd): string | undefined {
  const creator = metadata.annotations[CREATED_BY];
  if (creator !== userName()) return creator ? `${creator} created it` : 'kdevproxy did not create it';
  const editor = metadata.managedFields.find(
    ({ manager, fieldsV1 }) => manager !== MANAGER && 'f:spec' in fieldsV1,
  );
  return editor && `${editor.manager} has changed it since kdevproxy created it`;
}

async function create(crd: Crd, cluster: Cluster, { logger, isSandbox }: CrdOptions): Promise<void> {
  const { object, patched } = crd;
  const { metadata } = object;
  const blocked = cluster.whyBlocked('POST', CRDS);
  if (blocked) {
    throw new KdevproxyError(
      'GUARD_REFUSED',
      `the CRD ${metadata.name} is missing in ${cluster.context}, and was not created: ${blocked}`,
      {
        hint: 'Or have the CRD installed first.',
      },
    );
  }
  const annotations = { ...metadata.annotations, [CREATED_BY]: userName() };
  const body = { ...object, metadata: { ...metadata, annotations } };
  await cluster.client.json('POST', `${CRDS}?${queryFor(isSandbox)}`, v.unknown(), { ...BRIEF, body });
  logger.info(`created the CRD ${metadata.name} in ${cluster.context}`);
  if (isSandbox) return;
  if (patched)
    logger.warn(
      `the versions of ${metadata.name} are not converted: the webhook in ${patched.file} was not applied`,
    );
  else if (conversionOf(object.spec)?.webhook.clientConfig.service)
    logger.warn(
      `only the storage version of ${metadata.name} works until its conversion webhook is deployed`,
    );
}

async function update(
  { file, object }: Crd,
  live: LiveCrd,
  cluster: Cluster,
  { overwrite, logger, isSandbox }: CrdOptions,
): Promise<void> {
  const { name, labels, annotations } = object.metadata;
  const difference = `the CRD ${name} in ${cluster.context} differs from ${file} and is left as it is`;
  const foreign = overwrite ? undefined : whyNotOurs(live);
  if (foreign) {
    return logger.warn(
      `${difference}: ${foreign}, and an older schema prunes other people's data. --overwrite-crds replaces it.`,
    );
  }
  const blocked = cluster.whyBlocked('PUT', crdPath(name));
  if (blocked) return logger.warn(`${difference}: ${blocked}`);
  const metadata = {
    ...live.metadata,
    labels: { ...live.metadata.labels, ...labels },
    annotations: { ...live.metadata.annotations, ...annotations },
  };
  await cluster.client.json('PUT', `${crdPath(name)}?${queryFor(isSandbox)}`, v.unknown(), {
    ...BRIEF,
    body: { ...object, metadata },
  });
  logger.info(`updated the CRD ${name} in ${cluster.context}`);
}

async function readLive(name: string, { client }: Cluster): Promise<LiveCrd | undefined> {
  const answer = await client.send('GET', crdPath(name));
  if (answer.status === 404) return undefined;
  if (answer.status !== 200) throw apiError(`reading the CRD ${name}`, answer);
  return v.parse(LiveCrd, parseExactJson(answer.body));
}

const OwnsWebhook = v.object({
  'f:spec': v.object({ 'f:conversion': v.object({ 'f:webhook': v.object({}) }) }),
});

function hasForeignConversion({ metadata }: LiveCrd): boolean {
  return metadata.managedFields.some(
    ({ manager, fieldsV1 }) => manager !== MANAGER && v.is(OwnsWebhook, fieldsV1),
  );
}

/** Says whether it was so already. */
async function bringInStep(
  given: Crd,
  live: LiveCrd,
  cluster: Cluster,
  options: CrdOptions,
): Promise<boolean> {
  const [deployed, stated] = [live.spec, given.object.spec].map(
    (spec) => conversionOf(spec)?.webhook.clientConfig,
  );
  // On a sandbox we set local addresses ourselves, with a certificate that is new at each start.
  const ours = hasForeignConversion(live) ? [stated] : [deployed, stated];
  const isOurs = options.isSandbox && ours.some((each) => each && localHostOf(each));
  const crd = isOurs ? given : keepingConversionOf(live.spec, given);
  if (!isOurs && deployed && !stated && given.object.spec['conversion']) {
    options.logger.warn(
      `the CRD ${live.metadata.name} in ${cluster.context} keeps its conversion webhook, which ${given.file} turns off. Only kubectl or Helm can remove it.`,
    );
  }
  const differs = differ(live.spec, crd.object.spec) || (isOurs && !isDeepStrictEqual(deployed, stated));
  if (differs) await update(crd, live, cluster, options);
  return !differs;
}

/** Gives the spec that discovery should come to show, unless only the stored CRD can tell. */
async function apply(
  crd: Crd,
  cluster: Cluster,
  options: CrdOptions,
  attempt = 1,
): Promise<CrdSpec | undefined> {
  const { name } = crd.object.metadata;
  try {
    const live = await readLive(name, cluster);
    if (!live) return await create(crd, cluster, options).then(() => crd.object.spec);
    const isInStep = await bringInStep(crd, live, cluster, options);
    return isInStep && !live.metadata['deletionTimestamp'] ? crd.object.spec : undefined;
  } catch (cause) {
    if (!hasCode(cause, 'API_ERROR')) throw cause;
    // The server's own controllers write a new CRD's status, so conflicts are ordinary.
    if (cause.status === 409 && attempt < MAX_ATTEMPTS) return apply(crd, cluster, options, attempt + 1);
    const isInvalid = cause.status === 400 || cause.status === 422;
    const message = `cannot apply the CRD ${name} from ${crd.file}: ${cause.message}`;
    const hint = isInvalid
      ? 'Correct the file and try again.'
      : (bodyLimitHint(cause) ?? HINTS[cause.status ?? 0] ?? cause.hint);
    throw new KdevproxyError(isInvalid ? 'INVALID_FILE' : 'API_ERROR', message, {
      hint,
      status: cause.status,
      cause,
    });
  }
}

/** Resolves when the cluster serves every one of them. */
export async function applyCrds(crds: readonly Crd[], cluster: Cluster, options: CrdOptions): Promise<void> {
  const { signal } = options;
  const limits = { concurrency: CONCURRENCY, ...(signal && { signal }) };
  const specs = await pMap(crds, (crd) => apply(crd, cluster, options), limits);
  await pMap(
    crds,
    ({ object }, index) => untilServed(object.metadata.name, cluster, signal, specs[index]),
    // The server takes them up in turn, and on a sandbox each look competes with it for this machine.
    { ...limits, ...(options.isSandbox && { concurrency: 1 }) },
  );
}

export async function deleteCrd(
  { object }: Crd,
  { client }: Cluster,
  signal: AbortSignal | undefined,
): Promise<void> {
  const send = (method: string) => client.send(method, crdPath(object.metadata.name), BRIEF);
  await send('DELETE');
  await poll(async () => (await send('GET')).status === 404, {
    pauseMs: 20,
    maxPauseMs: 500,
    timeoutMs: 30_000,
    signal,
  });
}

/** Writes nothing. It names the CRDs that are missing or differ, and the flags that apply them. */
export async function describeGaps(
  crds: readonly Crd[],
  cluster: Cluster,
  howToApply: string,
): Promise<string | undefined> {
  const names = crds.map(({ object }) => object.metadata.name);
  const lives = await pMap(names, (name) => readLive(name, cluster), { concurrency: CONCURRENCY });
  const missing = names.filter((_, index) => !lives[index]);
  const differing = crds.flatMap((crd, index) => {
    const live = lives[index];
    return live && differ(live.spec, keepingConversionOf(live.spec, crd).object.spec) ? [live] : [];
  });
  const gaps = [
    missing.length > 0 && `missing: ${missing.join(', ')}`,
    differing.length > 0 && `different: ${differing.map(({ metadata }) => metadata.name).join(', ')}`,
  ].filter(Boolean);
  if (gaps.length === 0) return undefined;
  const flags = [howToApply, ...(differing.some(whyNotOurs) ? ['--overwrite-crds'] : [])];
  return `the project's CRDs in ${cluster.context} are ${gaps.join('; ')}. Nothing was written; ${flags.join(' ')} applies them.`;
}
