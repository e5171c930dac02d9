import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import { poll } from '../base/waiting.js';
import type { KubeClient } from './client.js';

export const CRD_KIND = 'CustomResourceDefinition';
export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
/** The annotation on a CRD that kdevproxy has created. Its value is the developer's user name. */
export const CREATED_BY = 'kdevproxy/created-by';
/** The label on a webhook configuration that kdevproxy has pointed at this machine. */
export const REGISTERED_WEBHOOKS = 'kdevproxy/local';
/** A query parameter on our own writes to our own sandbox, whose front then sets no limit on the body. */
export const ON_OWN_SANDBOX = 'kdevproxy-sandbox=true';
const SERVED_TIMEOUT_MS = 60_000;
const TRIES_PER_READ = 7;

export const crdPath = (name: string): string => `${CRDS}/${encodeURIComponent(name)}`;

export const CrdSpec = v.looseObject({
  group: v.string(),
  names: v.looseObject({ plural: v.string(), kind: v.string() }),
  versions: v.array(v.looseObject({ name: v.string(), served: v.nullish(v.boolean(), false) })),
});
export type CrdSpec = v.InferOutput<typeof CrdSpec>;

const Condition = v.object({ type: v.string(), status: v.string(), message: v.optional(v.string(), '') });
const Progress = v.object({
  metadata: v.object({ deletionTimestamp: v.optional(v.string()) }),
  spec: CrdSpec,
  status: v.object({ conditions: v.nullish(v.array(Condition), []) }),
});
const Discovery = v.object({ resources: v.array(v.object({ name: v.string() })) });

interface Place {
  readonly client: KubeClient;
  /** How errors speak of the cluster. */
  readonly context: string;
}

function notServed(name: string, { context }: Place, reason: string): KdevproxyError {
  return new KdevproxyError('API_ERROR', `${context} does not serve the CRD ${name}${reason}`, {
    hint: `See \`kubectl describe crd ${name}\`.`,
  });
}

/** Clients look a kind up in discovery, which lists it a moment after its CRD is established. */
async function isDiscovered({ group, versions, names }: CrdSpec, { client }: Place): Promise<boolean> {
  for (const version of versions.filter(({ served }) => served)) {
    const discovery = await client.find(`/apis/${group}/${version.name}`, Discovery);
    if (!discovery?.resources.some((resource) => resource.name === names.plural)) return false;
  }
  return true;
}

async function isServed(name: string, place: Place): Promise<boolean> {
  const { metadata, spec, status } = await place.client.json('GET', crdPath(name), Progress);
  const clash = status.conditions.find((each) => each.type === 'NamesAccepted' && each.status === 'False');
  if (clash || metadata.deletionTimestamp)
    throw notServed(name, place, `: ${clash?.message ?? 'it is being deleted'}`);
  const isEstablished = status.conditions.some(
    (each) => each.type === 'Established' && each.status === 'True',
  );
  return isEstablished && isDiscovered(spec, place);
}

/** With the `spec` of a CRD that was just created, most tries spare reading it back, which can be megabytes. */
export async function untilServed(
  name: string,
  place: Place,
  signal?: AbortSignal,
  spec?: CrdSpec,
): Promise<void> {
  const attempt = (tries: number) =>
    spec && (tries + 1) % TRIES_PER_READ > 0 ? isDiscovered(spec, place) : isServed(name, place);
  if (!(await poll(attempt, { pauseMs: 10, maxPauseMs: 500, timeoutMs: SERVED_TIMEOUT_MS, signal })))
    throw notServed(name, place, ` after ${SERVED_TIMEOUT_MS / 1000} s`);
}
