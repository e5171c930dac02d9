import * as v from 'valibot';
import { KdevproxyError } from '../base/errors.js';
import type { KubeObject } from '../base/files/manifests.js';
import { isMapping } from '../base/mapping.js';
import { poll } from '../base/waiting.js';
import { type Answer, apiError, type KubeClient } from './client.js';
import { CRD_KIND, untilServed } from './crd.js';
import { type ApiResource, collectionPath, listResources } from './discovery.js';
import { unlessStatus } from './refusals.js';

/** A misspelt key is refused, as it is by kubectl. */
export const WRITE_QUERY = 'fieldManager=kdevproxy&fieldValidation=Strict';

/** Under another name, and without force, so that a field which anyone else has set is a conflict. */
const YIELDING_QUERY = 'fieldManager=kdevproxy-project&fieldValidation=Strict';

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
const PATIENCE = { pauseMs: 20, maxPauseMs: 200, timeoutMs: 15_000 };

const Name = v.pipe(v.string(), v.nonEmpty());
const Addressed = v.looseObject({
  apiVersion: Name,
  metadata: v.pipe(
    v.looseObject({ name: v.nullish(Name), generateName: v.nullish(Name), namespace: v.nullish(v.string()) }),
    v.forward(
      v.check(({ name, generateName }) => !!(name ?? generateName)),
      ['name'],
    ),
  ),
});
const Stored = v.looseObject({ kind: v.string(), metadata: v.looseObject({ name: v.string() }) });

/** Empty for the core group. */
export const groupOf = ({ apiVersion }: KubeObject): string => /^(.*)\//.exec(String(apiVersion))?.[1] ?? '';

/** By its name alone: Kubernetes' own groups have no dot, or one word before `k8s.io`. */
export const isBuiltIn = (object: KubeObject): boolean =>
  /^([^.]*|([^.]+|(rbac|flowcontrol)\.[^.]+)\.k8s\.io)$/.test(groupOf(object));

/** Batches to apply one after another. Custom resources keep the order of their kinds, which may matter to an operator. */
export function inDependencyOrder<T>(items: readonly T[], objectOf: (item: T) => KubeObject): T[][] {
  const rankOf = (kind: string) => ORDER.findIndex((kinds) => kinds.includes(kind));
  const rank = (object: KubeObject) => {
    if (!isBuiltIn(object)) return rankOf('*') + 0.5;
    return rankOf(object.kind) < 0 ? rankOf('*') : rankOf(object.kind);
  };
  const batches = new Map<string, T[]>();
  for (const item of items.toSorted((one, other) => rank(objectOf(one)) - rank(objectOf(other)))) {
    const object = objectOf(item);
    const key = isBuiltIn(object) ? String(rank(object)) : object.kind;
    if (!batches.has(key)) batches.set(key, []);
    batches.get(key)!.push(item);
  }
  return [...batches.values()];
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

export function titleOf(object: KubeObject): string {
  const { name, generateName } = checkAddress(object).metadata;
  return `${object.kind} ${name ?? generateName}`;
}

/** Server-side apply for objects of any kind. It remembers discovery, so make one for each batch. */
export class Applier {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #resources = new Map<string, Promise<ApiResource[] | undefined>>();

  /** `namespace` is for objects that need one and name none. */
  constructor(client: KubeClient, namespace: string) {
    this.#client = client;
    this.#namespace = namespace;
  }

  async resourceOf(object: KubeObject): Promise<ApiResource | undefined> {
    const { apiVersion } = checkAddress(object);
    const listing =
      this.#resources.get(apiVersion) ??
      listResources(this.#client, groupOf(object), apiVersion.split('/').at(-1)!).catch(unlessStatus(404));
    this.#resources.set(apiVersion, listing);
    return (await listing)?.find(({ kind }) => kind === object.kind);
  }

  async #collectionOf(object: KubeObject): Promise<string> {
    const { apiVersion, metadata } = checkAddress(object);
    const resource = await this.resourceOf(object);
    if (!resource) {
      throw new KdevproxyError(
        'API_ERROR',
        `the cluster does not serve the kind ${object.kind} in ${apiVersion}`,
        {
          hint: 'Check its spelling, or apply its CRD first.',
          status: 404,
        },
      );
    }
    const namespace = resource.namespaced ? metadata.namespace || this.#namespace : '';
    return collectionPath(resource.group, resource.version, resource.name, namespace);
  }

  /** The call that stores it. One with only a `generateName` can be created, but not applied. */
  async callFor(object: KubeObject): Promise<[method: 'POST' | 'PATCH', path: string]> {
    const { name } = checkAddress(object).metadata;
    return name ? ['PATCH', await this.pathOf(object)] : ['POST', await this.#collectionOf(object)];
  }

  async pathOf(object: KubeObject): Promise<string> {
    return `${await this.#collectionOf(object)}/${encodeURIComponent(checkAddress(object).metadata.name ?? '')}`;
  }

  #send(method: string, target: string, object: KubeObject): Promise<Answer> {
    return this.#client.send(method, target, {
      body: withoutNulls({ ...object, metadata: withoutServersFields(checkAddress(object).metadata) }),
      contentType: method === 'PATCH' ? 'application/apply-patch+yaml' : 'application/json',
    });
  }

  /** Gives the object as it was stored. A CRD is served by then. */
  async apply(object: KubeObject, { yields = false } = {}): Promise<KubeObject> {
    const [method, path] = await this.callFor(object);
    const target = `${path}?${yields ? YIELDING_QUERY : WRITE_QUERY + (method === 'PATCH' ? '&force=true' : '')}`;
    let answer!: Answer;
    const isInTime = async () => {
      answer = await this.#send(method, target, object);
      return answer.status !== 403 || !TOO_EARLY.test(answer.body.toString());
    };
    await poll(isInTime, PATIENCE);
    if (answer.status >= 300) throw apiError(`applying the ${titleOf(object)}`, answer);
    const stored = v.parse(Stored, JSON.parse(answer.body.toString()));
    if (object.kind === CRD_KIND) {
      await untilServed(stored.metadata.name, { client: this.#client, context: 'the cluster' });
      this.#resources.clear();
    }
    return stored;
  }

  /** Deletes the stored object if this one would be valid as a new one, and says whether it did. */
  async makeRoomFor(object: KubeObject): Promise<boolean> {
    const trial = await this.#send(
      'POST',
      `${await this.#collectionOf(object)}?${WRITE_QUERY}&dryRun=All`,
      object,
    );
    // The server validates before it finds that the name is taken.
    if (trial.status !== 409) return false;
    const path = await this.pathOf(object);
    // By default, a Job's Pods would stay.
    await this.#client.send('DELETE', path, {
      body: { propagationPolicy: 'Background', gracePeriodSeconds: 0 },
    });
    return !!(await poll(async () => (await this.#client.send('GET', path)).status === 404, PATIENCE));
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
  for (const [index, object] of inDependencyOrder([...objects.entries()], ([, each]) => each).flat())
    stored[index] = await applier.apply(object);
  return stored;
}
