import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import type { KubeObject } from '../base/files/manifests.js';
import { isMapping } from '../base/mapping.js';
import { type Answer, apiError, type KubeClient } from './client.js';
import { CRD_KIND, untilServed } from './crd.js';
import { type ApiResource, groupVersionPath, listResources } from './discovery.js';

/** A misspelt key is refused, as it is by kubectl. */
export const WRITE_QUERY = 'fieldManager=kdevproxy&fieldValidation=Strict';

/** What others depend on comes first. Kinds that are not named go at the `*`, custom resources last among them. */
const ORDER = [
  [CRD_KIND, 'Namespace'],
  ['PriorityClass', 'RuntimeClass', 'StorageClass', 'IngressClass', 'ResourceQuota', 'LimitRange'],
  ['ServiceAccount', 'ClusterRole', 'Role'],
  ['ClusterRoleBinding', 'RoleBinding', 'ConfigMap', 'Secret', 'PersistentVolume', 'PersistentVolumeClaim'],
  ['Service'],
  ['*'],
  // They could refuse the rest while nothing serves them yet.
  ['APIService', 'MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'],
];

/** An object that was saved with `kubectl get` has these, and the server would refuse it for them. */
export const SERVERS_OWN = [
  'uid',
  'resourceVersion',
  'managedFields',
  'creationTimestamp',
  'generation',
  'selfLink',
] as const;

/** Refusals that end when the controllers have caught up with a namespace or a quota that is new. */
const TOO_EARLY = /serviceaccount \\"default\\" not found|status unknown for quota/;
const CATCH_UP_MS = 15_000;
const PAUSE_MS = 100;

const Name = v.pipe(v.string(), v.nonEmpty());
const Addressed = v.looseObject({
  apiVersion: Name,
  metadata: v.looseObject({ name: Name, namespace: v.nullish(v.string()) }),
});
const Stored = v.looseObject({ kind: v.string() });

/** The cluster has no such kind, or not in that version. */
export class UnservedKindError extends KdevproxyError {
  constructor({ kind, apiVersion }: KubeObject) {
    super('API_ERROR', `the cluster does not serve the kind ${kind} in ${String(apiVersion)}`, {
      hint: 'Check its spelling, or apply its CRD first.',
      status: 404,
    });
  }
}

/** Empty for the core group. */
export const groupOf = ({ apiVersion }: KubeObject): string => /^(.*)\//.exec(String(apiVersion))?.[1] ?? '';

/** By its name alone: Kubernetes' own groups have no dot, or one word before `k8s.io`. */
export const isBuiltIn = (object: KubeObject): boolean =>
  /^([^.]*|([^.]+|(rbac|flowcontrol)\.[^.]+)\.k8s\.io)$/.test(groupOf(object));

export function inDependencyOrder<T>(items: readonly T[], objectOf: (item: T) => KubeObject): T[] {
  const rankOf = (kind: string) => ORDER.findIndex((kinds) => kinds.includes(kind));
  const rank = (object: KubeObject) => {
    if (!isBuiltIn(object)) return rankOf('*') + 0.5;
    return rankOf(object.kind) < 0 ? rankOf('*') : rankOf(object.kind);
  };
  return items.toSorted((one, other) => rank(objectOf(one)) - rank(objectOf(other)));
}

export function withoutServersFields<T extends object>(metadata: T): T {
  const kept = { ...metadata };
  for (const field of SERVERS_OWN) Reflect.deleteProperty(kept, field);
  return kept;
}

/** To `kubectl apply`, a key with no value, as in a scaffolded sample's `spec:`, is no key. The server would refuse it. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isMapping(value)) return value;
  const entries = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(entries.map(([key, item]) => [key, withoutNulls(item)]));
}

/** Throws unless the object says what it is and what it is called. */
export function checkAddress(object: KubeObject): v.InferOutput<typeof Addressed> {
  const parsed = v.safeParse(Addressed, object);
  if (parsed.success) return parsed.output;
  const field = v.getDotPath(parsed.issues[0]);
  throw new KdevproxyError('INVALID_FILE', `the ${field} of a ${object.kind} is missing or is not text`, {
    hint: 'Each object needs apiVersion, kind and metadata.name. A name such as 123 or no needs quotes.',
  });
}

async function onceCaughtUp(send: () => Promise<Answer>, signal: AbortSignal | undefined): Promise<Answer> {
  const deadline = performance.now() + CATCH_UP_MS;
  for (;;) {
    const answer = await send();
    const isEarly = answer.status === 403 && TOO_EARLY.test(answer.body.toString());
    if (!isEarly || performance.now() > deadline) return answer;
    await sleep(PAUSE_MS, undefined, { signal });
  }
}

/** Server-side apply for objects of any kind. It remembers discovery, so make one for each batch. */
export class Applier {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #resources = new Map<string, Promise<ApiResource[]>>();

  /** `namespace` is for objects that need one and name none. */
  constructor(client: KubeClient, namespace: string) {
    this.#client = client;
    this.#namespace = namespace;
  }

  async resourceOf(object: KubeObject): Promise<ApiResource | undefined> {
    const { apiVersion } = checkAddress(object);
    const listing =
      this.#resources.get(apiVersion) ??
      listResources(this.#client, groupOf(object), apiVersion.split('/').at(-1)!).catch((error: unknown) => {
        if (error instanceof KdevproxyError && error.status === 404) return [];
        throw error;
      });
    this.#resources.set(apiVersion, listing);
    return (await listing).find(({ kind }) => kind === object.kind);
  }

  async pathOf(object: KubeObject): Promise<string> {
    const { name, namespace } = checkAddress(object).metadata;
    const resource = await this.resourceOf(object);
    if (!resource) throw new UnservedKindError(object);
    const scope = resource.namespaced
      ? `/namespaces/${encodeURIComponent(namespace || this.#namespace)}`
      : '';
    const collection = `${groupVersionPath(resource.group, resource.version)}${scope}/${resource.name}`;
    return `${collection}/${encodeURIComponent(name)}`;
  }

  /** Gives the object as it was stored. A CRD is served by then. */
  async apply(object: KubeObject, signal?: AbortSignal): Promise<KubeObject> {
    const { metadata } = checkAddress(object);
    const target = `${await this.pathOf(object)}?${WRITE_QUERY}&force=true`;
    const call = {
      body: withoutNulls({ ...object, metadata: withoutServersFields(metadata) }),
      contentType: 'application/apply-patch+yaml',
    };
    const answer = await onceCaughtUp(() => this.#client.send('PATCH', target, call), signal);
    if (answer.status >= 300) throw apiError(`applying the ${object.kind} ${metadata.name}`, answer);
    if (object.kind === CRD_KIND) {
      await untilServed(metadata.name, { client: this.#client, context: 'the cluster' }, signal);
      this.#resources.clear();
    }
    return v.parse(Stored, JSON.parse(answer.body.toString()));
  }
}

/** Applies them in dependency order, and gives them as they were stored, in the order given. */
export async function applyObjects(
  client: KubeClient,
  objects: readonly KubeObject[],
  namespace: string,
): Promise<KubeObject[]> {
  objects.forEach(checkAddress);
  const applier = new Applier(client, namespace);
  const stored: KubeObject[] = [];
  for (const [index, object] of inDependencyOrder([...objects.entries()], ([, each]) => each))
    stored[index] = await applier.apply(object);
  return stored;
}
