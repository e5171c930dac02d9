import * as v from 'valibot';
import { abortForMany } from '../../base/abort.js';
import { ignore } from '../../base/ignore.js';
import type { KubeClient } from '../../kube/client.js';
import { type ApiResource, groupVersionPath, listAllResources } from '../../kube/discovery.js';
import { follow, type Update } from '../../kube/follow.js';
import { isBookkeeping, isBookkeepingResource, LEADER_ANNOTATION } from './bookkeeping.js';
import { changedPaths } from './fields.js';
import { addressKey, type Collection, collectionKey, type Life, revisionOf, Stored } from './life.js';

/** An operator in a hot loop must not fill the memory. Past this, each version replaces the last. */
const MAX_VERSIONS = 300;

const Definition = v.object({
  spec: v.object({
    group: v.string(),
    names: v.object({ plural: v.string(), kind: v.string() }),
    versions: v.array(v.object({ name: v.string(), served: v.boolean(), storage: v.boolean() })),
  }),
  status: v.object({ conditions: v.array(v.object({ type: v.string(), status: v.string() })) }),
});

type Followed = Collection & Pick<ApiResource, 'kind' | 'version'>;

export interface Change {
  readonly at: number;
  readonly life: Life;
  /** The empty path stands for its creation or deletion. */
  readonly paths: readonly string[];
}

/** A ConfigMap or Endpoints that an older operator elects its leader with. */
export interface Lock {
  readonly client: KubeClient;
  readonly path: string;
}

/** Follows every object of a sandbox's clusters, and keeps what happens to them during one run. */
export class World {
  readonly #closing = abortForMany();
  readonly #followed = new Map<string, Promise<void>>();
  readonly #living = new Map<string, Life>();
  readonly #locks = new Map<string, Lock>();
  readonly kinds: (Followed & { readonly isCustom: boolean })[] = [];
  lives: Life[] = [];
  changes: Change[] = [];
  step = 0;

  /** Resolves when it knows all objects. Kinds that are defined later are followed too. */
  async follow(cluster: string, client: KubeClient): Promise<void> {
    const definitions = { cluster, group: 'apiextensions.k8s.io', resource: 'customresourcedefinitions' };
    // First, so that custom kinds are read as they are stored: a conversion would need the operator.
    await this.#follow(client, { ...definitions, version: 'v1', kind: 'CustomResourceDefinition' });
    for (const { name, ...resource } of await listAllResources(client))
      void this.#follow(client, { ...resource, cluster, resource: name });
    await Promise.all(this.#followed.values());
  }

  get locks(): readonly Lock[] {
    return [...this.#locks.values()];
  }

  kindOf(collection: Collection): Pick<Life, 'kind' | 'group' | 'resource'> {
    return (
      this.kinds.find((each) => collectionKey(each) === collectionKey(collection)) ?? {
        ...collection,
        kind: '',
      }
    );
  }

  /** Forgets the past. What exists now counts as there before the first step. */
  begin(atStart: ReadonlyMap<string, Life['atStart']>): void {
    [this.step, this.changes] = [0, []];
    for (const [key, life] of this.#living)
      this.#living.set(key, {
        ...life,
        atStart: atStart.get(addressKey(life)),
        versions: [{ object: life.versions.at(-1)!.object, step: 0 }],
      });
    this.lives = [...this.#living.values()];
  }

  close(): void {
    this.#closing.abort();
  }

  #follow(client: KubeClient, followed: Followed, isCustom = false): Promise<void> | undefined {
    const key = collectionKey(followed);
    if (this.#followed.has(key) || isBookkeepingResource(followed)) return undefined;
    const path = `${groupVersionPath(followed.group, followed.version)}/${followed.resource}`;
    this.kinds.push({ ...followed, isCustom });
    const read = async (onListed: () => void) => {
      for await (const update of follow(client, path, this.#closing.signal)) {
        this.#take(client, followed, update);
        onListed();
      }
    };
    const listed = new Promise<void>((resolve) => {
      // The server refuses what cannot be watched, and a kind whose definition is gone.
      void read(resolve)
        .catch(ignore)
        .then(() => resolve(void this.#followed.delete(key)));
    });
    this.#followed.set(key, listed);
    return listed;
  }

  #take(client: KubeClient, followed: Followed, update: Update): void {
    const given: readonly unknown[] = update.type === 'LISTED' ? update.items : [update.object];
    const objects = given.filter((each) => v.is(Stored, each));
    const keyOf = ({ uid }: { uid: string }) => `${collectionKey(followed)} ${uid}`;
    if (update.type === 'LISTED') {
      const listed = new Set(objects.map(({ metadata }) => keyOf(metadata)));
      for (const [key, life] of this.#living)
        if (key === keyOf(life) && !listed.has(key)) this.#end(key, revisionOf(life.versions.at(-1)!.object));
    }
    for (const object of objects) {
      const key = keyOf(object.metadata);
      if (update.type === 'DELETED') this.#end(key, revisionOf(object));
      else if (!isBookkeeping(followed, object)) this.#store(key, followed, object);
      else if (object.metadata.annotations?.[LEADER_ANNOTATION]) {
        const { namespace, name } = object.metadata;
        this.#locks.set(key, {
          client,
          path: `/api/v1/namespaces/${namespace}/${followed.resource}/${name}`,
        });
      }
      if (followed.kind === 'CustomResourceDefinition' && update.type !== 'DELETED')
        this.#followDefined(client, followed.cluster, object);
    }
  }

  #followDefined(client: KubeClient, cluster: string, definition: unknown): void {
    if (!v.is(Definition, definition)) return;
    const { spec, status } = definition;
    const served = spec.versions.filter((each) => each.served);
    const version = (served.find(({ storage }) => storage) ?? served[0])?.name;
    if (!version || !status.conditions.some((each) => each.type === 'Established' && each.status === 'True'))
      return;
    const { plural: resource, kind } = spec.names;
    void this.#follow(client, { cluster, group: spec.group, version, resource, kind }, true);
  }

  #store(key: string, { cluster, group, resource, kind }: Followed, object: Stored): void {
    const { namespace = '', name, generateName, uid } = object.metadata;
    const known = this.#living.get(key);
    const life = known ?? {
      cluster,
      group,
      resource,
      kind,
      namespace,
      name,
      generateName,
      uid,
      versions: [],
    };
    const previous = life.versions.at(-1)?.object;
    if (previous && revisionOf(previous) === revisionOf(object)) return;
    if (!known) this.lives.push(life);
    this.#living.set(key, life);
    life.versions.splice(MAX_VERSIONS, 1, { object, step: this.step });
    this.#note(life, previous ? changedPaths(life, previous, object) : ['']);
  }

  #end(key: string, revision: number): void {
    const life = this.#living.get(key);
    this.#locks.delete(key);
    if (!life) return;
    this.#living.delete(key);
    life.end = { step: this.step, revision };
    this.#note(life, ['']);
  }

  #note(life: Life, paths: readonly string[]): void {
    if (paths.length > 0) this.changes.push({ at: performance.now(), life, paths });
  }
}
