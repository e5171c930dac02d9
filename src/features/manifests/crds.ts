import { userInfo } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import { type Crd, CrdMetadata, CrdSpec, differ } from './crd-files.js';

const COLLECTION = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const MANAGER = 'kdevproxy';
const CREATED_BY = 'kdevproxy/created-by';
const SERVED_TIMEOUT_MS = 60_000;
const MAX_ATTEMPTS = 5;

const Condition = v.object({
  type: v.string(),
  status: v.string(),
  reason: v.optional(v.string()),
  message: v.optional(v.string(), ''),
});
const ManagedFields = v.looseObject({
  manager: v.optional(v.string()),
  fieldsV1: v.optional(v.record(v.string(), v.unknown()), {}),
});
const LiveCrd = v.looseObject({
  metadata: v.looseObject({ ...CrdMetadata.entries, managedFields: v.optional(v.array(ManagedFields), []) }),
  spec: CrdSpec,
  status: v.looseObject({ conditions: v.nullish(v.array(Condition), []) }),
});
type LiveCrd = v.InferOutput<typeof LiveCrd>;

const Discovery = v.object({ resources: v.array(v.object({ name: v.string() })) });

export interface CrdOptions {
  /** Replace a CRD whoever made it. */
  readonly overwrite: boolean;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

function developer(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under an id that has no name.
    return `uid-${process.getuid?.()}`;
  }
}

/** A colleague's CRD is not ours, and neither is one that Helm or kubectl has changed since. */
function whyNotOurs({ metadata }: LiveCrd): string | undefined {
  const creator = metadata.annotations[CREATED_BY];
  if (creator !== developer()) return creator ? `${creator} created it` : 'kdevproxy did not create it';
  const editor = metadata.managedFields.find(
    ({ manager, fieldsV1 }) => manager !== MANAGER && 'f:spec' in fieldsV1,
  );
  return editor && `${editor.manager} has changed it since kdevproxy created it`;
}

async function create({ object }: Crd, cluster: Cluster, { logger }: CrdOptions): Promise<void> {
  const { metadata } = object;
  const blocked = cluster.whyBlocked('POST', COLLECTION);
  if (blocked) {
    throw new KdevproxyError(
      'GUARD_REFUSED',
      `the CRD ${metadata.name} is missing in ${cluster.context}, and was not created: ${blocked}`,
      {
        hint: 'Or have the CRD installed first.',
      },
    );
  }
  const annotations = { ...metadata.annotations, [CREATED_BY]: developer() };
  const body = { ...object, metadata: { ...metadata, annotations } };
  await cluster.client.json('POST', `${COLLECTION}?fieldManager=${MANAGER}`, LiveCrd, { body });
  logger.info(`created the CRD ${metadata.name} in ${cluster.context}`);
}

async function update(
  { file, object }: Crd,
  live: LiveCrd,
  cluster: Cluster,
  { overwrite, logger }: CrdOptions,
): Promise<void> {
  const { name, labels, annotations } = object.metadata;
  const difference = `the CRD ${name} in ${cluster.context} differs from ${file} and is left as it is`;
  const foreign = overwrite ? undefined : whyNotOurs(live);
  if (foreign) {
    return logger.warn(
      `${difference}: ${foreign}, and an older schema prunes other people's data. --overwrite-crds replaces it.`,
    );
  }
  const blocked = cluster.whyBlocked('PUT', pathOf(name));
  if (blocked) return logger.warn(`${difference}: ${blocked}`);
  const metadata = {
    ...live.metadata,
    labels: { ...live.metadata.labels, ...labels },
    annotations: { ...live.metadata.annotations, ...annotations },
  };
  await cluster.client.json('PUT', `${pathOf(name)}?fieldManager=${MANAGER}`, LiveCrd, {
    body: { ...object, metadata },
  });
  logger.info(`updated the CRD ${name} in ${cluster.context}`);
}

function pathOf(name: string): string {
  return `${COLLECTION}/${encodeURIComponent(name)}`;
}

async function apply(crd: Crd, cluster: Cluster, options: CrdOptions, attempt = 1): Promise<void> {
  const { name } = crd.object.metadata;
  try {
    const live = await cluster.client.find(pathOf(name), LiveCrd);
    if (!live) await create(crd, cluster, options);
    else if (differ(live.spec, crd.object.spec)) await update(crd, live, cluster, options);
  } catch (cause) {
    if (!(cause instanceof KdevproxyError) || cause.code !== 'API_ERROR') throw cause;
    // The server's own controllers write a new CRD's status, so conflicts are ordinary.
    if (cause.status === 409 && attempt < MAX_ATTEMPTS) return apply(crd, cluster, options, attempt + 1);
    const isInvalid = cause.status === 400 || cause.status === 422;
    throw new KdevproxyError(
      isInvalid ? 'INVALID_FILE' : 'API_ERROR',
      `cannot apply the CRD ${name} from ${crd.file}: ${cause.message}`,
      {
        hint: isInvalid
          ? 'Correct the file and try again.'
          : 'Check your rights on CRDs, or have them installed and leave out --crds.',
        status: cause.status,
        cause,
      },
    );
  }
}

/** Clients look a kind up in discovery, which follows a moment after the CRD is established. */
async function isServed(name: string, { client, context }: Cluster): Promise<boolean> {
  const { metadata, spec, status } = await client.json('GET', pathOf(name), LiveCrd);
  const clash = status.conditions.find((each) => each.type === 'NamesAccepted' && each.status === 'False');
  if (clash || metadata['deletionTimestamp']) {
    throw new KdevproxyError(
      'API_ERROR',
      `${context} does not serve the CRD ${name}: ${clash?.message ?? 'it is being deleted'}`,
      {
        hint: `See \`kubectl describe crd ${name}\`.`,
      },
    );
  }
  if (!status.conditions.some((each) => each.type === 'Established' && each.status === 'True')) return false;
  for (const version of spec.versions.filter(({ served }) => served)) {
    const discovery = await client.find(`/apis/${spec.group}/${version.name}`, Discovery);
    if (!discovery?.resources.some((resource) => resource.name === spec.names.plural)) return false;
  }
  return true;
}

async function untilServed(name: string, cluster: Cluster, signal: AbortSignal): Promise<void> {
  const deadline = performance.now() + SERVED_TIMEOUT_MS;
  for (let pauseMs = 20; !(await isServed(name, cluster)); pauseMs = Math.min(pauseMs * 2, 500)) {
    if (performance.now() > deadline) {
      throw new KdevproxyError(
        'API_ERROR',
        `${cluster.context} does not serve the CRD ${name} after ${SERVED_TIMEOUT_MS / 1000} s`,
        {
          hint: `See \`kubectl describe crd ${name}\`.`,
        },
      );
    }
    await sleep(pauseMs, undefined, { signal });
  }
}

/** Resolves when the cluster serves every one of them. */
export async function applyCrds(crds: readonly Crd[], cluster: Cluster, options: CrdOptions): Promise<void> {
  // A project can have hundreds, and its cluster can be far away.
  const forEach = (action: (crd: Crd) => Promise<void>) =>
    pMap(crds, action, { concurrency: 8, signal: options.signal });
  await forEach((crd) => apply(crd, cluster, options));
  await forEach((crd) => untilServed(crd.object.metadata.name, cluster, options.signal));
}
