import { LRUCache } from 'lru-cache';
import * as v from 'valibot';
import { abortForMany } from '../../base/abort.js';
import { ignore } from '../../base/ignore.js';
import type { KubeClient } from '../../kube/client.js';
import { follow } from '../../kube/follow.js';
import type { PodName } from '../../kube/port-forward.js';
import { hasStatus, unlessStatus } from '../../kube/refusals.js';

/** A connection waits for these calls. */
const LOOKUP = { timeoutMs: 5000 };
/** With more EndpointSlices than this, a cluster is too large to follow whole over a slow link. */
const FEW_SLICES = 500;
const KEPT_PODS = 10_000;
const SERVICE_LABEL = 'kubernetes.io/service-name';

const listed = <Item extends v.GenericSchema>(item: Item) => v.nullish(v.array(item), []);
const Named = v.object({ namespace: v.string(), name: v.string(), uid: v.optional(v.string()) });
const Ports = listed(
  v.object({
    name: v.nullish(v.string(), ''),
    port: v.nullish(v.number(), 0),
    protocol: v.nullish(v.string()),
  }),
);
const ServiceObject = v.object({
  metadata: Named,
  spec: v.object({ clusterIPs: listed(v.string()), externalName: v.optional(v.string()), ports: Ports }),
});
const Slice = v.object({
  metadata: v.object({ ...Named.entries, labels: v.optional(v.record(v.string(), v.string()), {}) }),
  ports: Ports,
  endpoints: listed(
    v.object({
      addresses: v.array(v.string()),
      hostname: v.optional(v.string()),
      conditions: v.optional(v.object({ ready: v.optional(v.boolean()) })),
      targetRef: v.optional(v.partial(v.object({ ...Named.entries, kind: v.string() }))),
    }),
  ),
});
const PodObject = v.object({
  metadata: Named,
  spec: v.object({ hostNetwork: v.optional(v.boolean()) }),
  status: v.object({ phase: v.optional(v.string()) }),
});
const Balanced = v.object({
  metadata: Named,
  status: v.object({ loadBalancer: v.object({ ingress: listed(v.object({ ip: v.optional(v.string()) })) }) }),
});
const Counted = v.object({ metadata: v.object({ remainingItemCount: v.optional(v.number(), 0) }) });

type ServiceObject = v.InferOutput<typeof ServiceObject>;
type Slice = v.InferOutput<typeof Slice>;

export interface ServiceName {
  readonly namespace: string;
  readonly name: string;
}

export interface Endpoint {
  readonly address: string;
  readonly hostname: string | undefined;
  readonly isReady: boolean;
  /** Port-forward reaches nothing but Pods. */
  readonly pod: PodName | undefined;
  /** By the names of the Service's ports. */
  readonly ports: ReadonlyMap<string, number>;
}

export interface Service extends ServiceName {
  /** None if it is headless. */
  readonly addresses: readonly string[];
  readonly alias: string | undefined;
  /** Those for TCP. */
  readonly ports: readonly { readonly name: string; readonly port: number }[];
  readonly endpoints: readonly Endpoint[];
}

function serviceOf({ metadata, spec }: ServiceObject, slices: readonly Slice[]): Service {
  const { namespace, name } = metadata;
  const own = slices.filter(
    ({ metadata: its }) => its.namespace === namespace && its.labels[SERVICE_LABEL] === name,
  );
  return {
    namespace,
    name,
    addresses: spec.clusterIPs.filter((address) => address !== 'None'),
    alias: spec.externalName,
    ports: spec.ports.filter(({ protocol }) => protocol === 'TCP'),
    endpoints: own.flatMap(({ endpoints, ports }) =>
      endpoints.map(({ addresses: [address = ''], hostname, conditions, targetRef: to }) => ({
        address,
        hostname,
        isReady: conditions?.ready ?? true,
        pod: to?.kind === 'Pod' && to.name ? { namespace, ...to, name: to.name } : undefined,
        ports: new Map(ports.map((each) => [each.name, each.port])),
      })),
    ),
  };
}

export type Owner = { readonly service: ServiceName } | { readonly pod: PodName };

const ALL = '';
export const shown = ({ namespace, name }: ServiceName): string => `${namespace}/${name}`;
const within = (namespace: string) => (namespace ? `namespaces/${namespace}/` : '');
const servicesIn = (namespace: string) => `/api/v1/${within(namespace)}services`;
const slicesIn = (namespace: string) => `/apis/discovery.k8s.io/v1/${within(namespace)}endpointslices`;

/**
 * A cluster's Services and Pods. It follows a small cluster whole, and otherwise the namespaces that are used.
 * What would end in a refusal is asked afresh, since a watch may lag behind the one who has just made the Service.
 */
export class Directory {
  readonly #client: KubeClient;
  readonly #closed = abortForMany();
  readonly #views = new Map<string, { services: Map<string, ServiceObject>; slices: Map<string, Slice> }>();
  /** By address. An EndpointSlice tells that such a Pod still has it, but not that it is its own and not its node's. */
  readonly #foundPods = new LRUCache<string, PodName>({ max: KEPT_PODS });

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** Spares first connections their look-up: all of them if it can, and else those to `namespace`. */
  async lookAhead(namespace: string): Promise<void> {
    const areFew = await this.#client.json('GET', `${slicesIn(ALL)}?limit=1`, Counted, LOOKUP).then(
      ({ metadata }) => metadata.remainingItemCount < FEW_SLICES,
      () => false,
    );
    this.#watch(areFew ? ALL : namespace);
  }

  /** Without a call, and only if it is ready. */
  known(name: ServiceName): Service | undefined {
    const view = this.#views.get(ALL) ?? this.#views.get(name.namespace);
    const seen = view?.services.get(shown(name));
    const service = seen && serviceOf(seen, [...view!.slices.values()]);
    return service?.endpoints.some(({ isReady }) => isReady) ? service : undefined;
  }

  /** Without a call. */
  knownOwnerOf(address: string): Owner | undefined {
    const pod = this.#foundPods.get(address);
    for (const { services, slices } of this.#views.values()) {
      for (const { metadata, spec } of services.values())
        if (spec.clusterIPs.includes(address)) return { service: metadata };
      if (!pod) continue;
      for (const { endpoints } of slices.values())
        if (endpoints.some((each) => each.targetRef?.uid === pod.uid && each.addresses[0] === address))
          return { pod };
    }
    return undefined;
  }

  async service({ namespace, name }: ServiceName): Promise<Service | undefined> {
    const known = this.known({ namespace, name });
    if (known) return known;

    const listing = this.#list(`${slicesIn(namespace)}?labelSelector=${SERVICE_LABEL}%3D${name}`, Slice);
    // If both fail, it is always with the same reason, which the log then has once.
    listing.catch(ignore);
    const object = await this.#client
      .json('GET', `${servicesIn(namespace)}/${name}`, ServiceObject, LOOKUP)
      .catch(unlessStatus(404));
    const slices = await listing;
    if (object) this.#watch(namespace, [object], slices);
    return object && serviceOf(object, slices);
  }

  /** Who has this address. Someone who may not search the whole cluster searches `namespaces`, and those in use. */
  async ownerOf(address: string, namespaces: Iterable<string>): Promise<Owner | undefined> {
    const some = [...new Set([...namespaces, ...this.#views.keys()])].filter(Boolean);
    async function search<T>(list: (namespace: string) => Promise<T[]>): Promise<T[]> {
      const found = await list(ALL).catch(async (error: unknown) =>
        hasStatus(error, 403) ? Promise.all(some.map((each) => list(each).catch(() => []))) : [],
      );
      return found.flatMap((each) => each);
    }
    // The API server answers these from memory.
    const where = (field: string) =>
      `?resourceVersion=0&fieldSelector=${encodeURIComponent(`${field}=${address}`)}`;
    const [services, pods] = await Promise.all([
      search((namespace) =>
        // Before Kubernetes 1.31, Services cannot be chosen by address.
        this.#list(servicesIn(namespace) + where('spec.clusterIP'), ServiceObject).catch((error: unknown) =>
          hasStatus(error, 400) ? this.#list(servicesIn(namespace), ServiceObject) : Promise.reject(error),
        ),
      ),
      search((namespace) =>
        this.#list(`/api/v1/${within(namespace)}pods${where('status.podIP')}`, PodObject),
      ),
    ]);
    const service = services.find(({ spec }) => spec.clusterIPs.includes(address));
    // A Pod on the host's network has its node's address, and one that has ended keeps an address that it has lost.
    const pod = pods.find(
      ({ spec, status }) => !spec.hostNetwork && !/Succeeded|Failed/.test(status.phase ?? ''),
    );
    if (pod) this.#foundPods.set(address, pod.metadata);
    return service ? { service: service.metadata } : pod && { pod: pod.metadata };
  }

  /** The Service whose load balancer has this address. */
  async balancedAt(address: string): Promise<Owner | undefined> {
    const all = await this.#list(servicesIn(ALL), Balanced);
    const found = all.find(({ status }) => status.loadBalancer.ingress.some(({ ip }) => ip === address));
    return found && { service: found.metadata };
  }

  close(): void {
    this.#closed.abort();
  }

  async #list<T>(target: string, item: v.GenericSchema<unknown, T>): Promise<T[]> {
    return (await this.#client.json('GET', target, v.object({ items: listed(item) }), LOOKUP)).items;
  }

  #watch(namespace: string, services: ServiceObject[] = [], slices: Slice[] = []): void {
    if (this.#views.has(ALL) || this.#views.has(namespace)) return;
    this.#views.set(namespace, {
      services: this.#follow(servicesIn(namespace), ServiceObject, services),
      slices: this.#follow(slicesIn(namespace), Slice, slices),
    });
  }

  /** The map is emptied for someone who may not watch. */
  #follow<T extends { metadata: ServiceName }>(
    target: string,
    schema: v.GenericSchema<unknown, T>,
    known: readonly T[],
  ) {
    const objects = new Map(known.map((each) => [shown(each.metadata), each]));
    const keepUp = async () => {
      for await (const update of follow(this.#client, target, this.#closed.signal)) {
        if (update.type === 'LISTED') objects.clear();
        for (const object of v.parse(v.array(schema), 'items' in update ? update.items : [update.object])) {
          if (update.type === 'DELETED') objects.delete(shown(object.metadata));
          else objects.set(shown(object.metadata), object);
        }
      }
    };
    keepUp().catch(() => objects.clear());
    return objects;
  }
}
