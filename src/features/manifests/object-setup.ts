import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { explain, hasCode, KdevproxyError } from '../../base/errors.js';
import type { KubeObject } from '../../base/files/manifests.js';
import { type Logger, onceEach } from '../../base/logger.js';
import { poll } from '../../base/waiting.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Applier, checkAddress, groupOf, inDependencyOrder, isBuiltIn, titleOf } from '../../kube/apply.js';
import { inFile } from './manifest.js';
import type { OtherObject } from './other-objects.js';
import type { Plan } from './plan.js';
import { allAnswer, webhookHosts } from './webhook-gate.js';

const NAMESPACES = '/api/v1/namespaces';
const CONCURRENCY = 8;
const PATIENCE_MS = 60_000;
/** How the API server says that nothing answered. It has no code for that. */
const NO_ANSWER = /failed calling webhook|conversion webhook for .* failed/;
/** Some of their fields cannot be changed, and their manifest holds all that they are. */
const REPLACEABLE = /^(Job|Pod|Deployment|StatefulSet|DaemonSet|(Cluster)?RoleBinding|ConfigMap|Secret)$/;
const SETTINGS = /^(ConfigMap|Secret|(Cluster)?Role(Binding)?)$/;

type Outcome = 'applied' | 'unanswered' | 'unserved' | 'skipped';

const count = (objects: readonly unknown[]) => `${objects.length} object${objects.length === 1 ? '' : 's'}`;

/** Keeps one cluster in step with the objects of a plan. */
export class ObjectSetup {
  readonly #cluster: Cluster;
  readonly #logger: Logger;
  readonly #warn: (message: string) => void;
  /** By address, the manifest as it was last applied. */
  readonly #applied = new Map<string, KubeObject>();
  /** The same for those with a generated name, which are created again only when they are edited. */
  readonly #created = new Map<string, KubeObject>();
  readonly #namespaces = new Map<string, Promise<void>>();
  /** The custom resources that have changed since the last launch, with their namespaces. */
  readonly #samples = new Map<OtherObject, string>();
  #keys = new Map<OtherObject, string>();
  #held: readonly OtherObject[] = [];
  #waiting: { stop: AbortController; done: Promise<void> } | undefined;

  constructor(cluster: Cluster, logger: Logger) {
    this.#cluster = cluster;
    this.#logger = logger;
    this.#warn = onceEach(logger);
  }

  forget(): void {
    this.#applied.clear();
    this.#namespaces.clear();
  }

  /**
   * Applies what has changed, among the objects that are `only` wanted now. What a webhook of `plan` has to see
   * follows later, once that answers.
   */
  async apply(plan: Plan, only?: (each: OtherObject) => boolean): Promise<void> {
    await this.close();
    const { client, namespace, context } = this.#cluster;
    const applier = new Applier(client, namespace);
    const hosts = new Set<string>();
    const outcomes = new Map<OtherObject, Outcome>();
    const attempt = async (each: OtherObject): Promise<Outcome> => {
      const resource = await applier.resourceOf(each.object);
      if (!resource) return each.isUnasked ? 'skipped' : 'unserved';
      if (resource.namespaced) await this.#prepareNamespace(each);
      const needed = each.isFoundation ? [] : webhookHosts(plan, resource);
      for (const host of needed) hosts.add(host);
      return needed.length > 0 ? 'unanswered' : this.#applyOne(applier, each);
    };
    const changed = this.#changedAmong(plan.objects).filter((each) => !only || only(each));
    for (const batch of inDependencyOrder(changed, ({ object }) => object))
      await pMap(batch, async (each) => outcomes.set(each, await attempt(each)), {
        concurrency: CONCURRENCY,
      });

    const those = (outcome: Outcome) => changed.filter((each) => outcomes.get(each) === outcome);
    if (those('applied').length > 0) this.#logger.info(`applied ${count(those('applied'))} to ${context}`);
    if (only) return;
    const unserved = new Set(
      those('unserved').map(({ object }) => `${object.kind} (${String(object['apiVersion'])})`),
    );
    if (unserved.size > 0) {
      this.#warn(
        `skipped kinds that ${context} does not serve: ${[...unserved].join(', ')}. If another project defines them, give its CRDs with --crds, which also takes an https:// URL.`,
      );
    }
    const later = inDependencyOrder(those('unanswered'), ({ object }) => object).flat();
    const isNews = !isDeepStrictEqual(later, this.#held);
    this.#held = later;
    if (later.length === 0) return;
    if (isNews) this.#logger.info(`holding back ${count(later)} until the operator's webhook answers`);
    const stop = new AbortController();
    const waiting = this.#applyWhenAnswered(later, [...hosts], plan.certs?.ca, stop.signal);
    const report = (error: unknown) => {
      if (!stop.signal.aborted) this.#logger.error(explain(error));
    };
    this.#waiting = { stop, done: waiting.catch(report) };
  }

  warnOfSamplesOutside(watched: readonly string[]): void {
    for (const [{ file, object }, namespace] of this.#samples) {
      if (watched.includes(namespace) || watched.includes('*')) continue;
      this.#warn(
        `${file} puts a ${object.kind} in the namespace ${namespace}, but the operator watches only ${watched.join(', ')}. Change the object's namespace, or set WATCH_NAMESPACE with --env.`,
      );
    }
    this.#samples.clear();
  }

  async close(): Promise<void> {
    this.#waiting?.stop.abort();
    await this.#waiting?.done;
    this.#waiting = undefined;
  }

  #memoryFor({ object }: OtherObject): Map<string, KubeObject> {
    return checkAddress(object).metadata.name ? this.#applied : this.#created;
  }

  /** Of two with one name the last counts. Those with one `generateName` are told apart by their order. */
  #changedAmong(objects: readonly OtherObject[]): OtherObject[] {
    const seen = new Map<string, number>();
    const latest = new Map<string, OtherObject>();
    for (const each of objects) {
      const { name, namespace } = checkAddress(each.object).metadata;
      const address = `${groupOf(each.object)} ${namespace || this.#cluster.namespace} ${titleOf(each.object)}`;
      seen.set(address, (seen.get(address) ?? 0) + 1);
      latest.set(name ? address : `${address} ${seen.get(address)}`, each);
    }
    this.#keys = new Map([...latest].map(([key, each]) => [each, key]));
    return [...latest].flatMap(([key, each]) =>
      isDeepStrictEqual(each.object, this.#memoryFor(each).get(key)) ? [] : [each],
    );
  }

  /** Manifests often count on a namespace that someone made by hand, and a new sandbox has none. */
  async #prepareNamespace(each: OtherObject): Promise<void> {
    const { file, object } = each;
    const { client, context, namespace, whyBlocked } = this.#cluster;
    const name = checkAddress(object).metadata.namespace || namespace;
    if (!isBuiltIn(object)) this.#samples.set(each, name);
    const create = async () => {
      const { status } = await client.send('POST', NAMESPACES, { body: { metadata: { name } } });
      if (status === 201) this.#logger.info(`created the namespace ${name} in ${context}, for ${file}`);
      // The next object tries again.
      else if (status !== 409) this.#namespaces.delete(name);
    };
    if (!this.#namespaces.has(name) && !whyBlocked('POST', NAMESPACES)) this.#namespaces.set(name, create());
    await this.#namespaces.get(name);
  }

  async #applyOrReplace(applier: Applier, { object, isUnasked = false }: OtherObject): Promise<unknown> {
    // A sandbox that was there before may have settings that the user has changed by hand.
    const apply = () => applier.apply(object, { yields: isUnasked && SETTINGS.test(object.kind) });
    return apply().catch(async (error: unknown) => {
      const isInvalid = error instanceof KdevproxyError && error.status === 422;
      const mayGo = isInvalid && isBuiltIn(object) && REPLACEABLE.test(object.kind);
      if (!mayGo || !(await applier.makeRoomFor(object))) throw error;
      this.#logger.info(`replacing the ${titleOf(object)}, since it cannot be changed in that way`);
      return apply();
    });
  }

  async #applyOne(applier: Applier, each: OtherObject): Promise<Outcome> {
    const { file, object, isUnasked } = each;
    const blocked = this.#cluster.whyBlocked(...(await applier.callFor(object)));
    if (blocked) {
      this.#warn(
        `not applying ${isUnasked ? `the objects of ${file}` : `the ${titleOf(object)}`}: ${blocked}`,
      );
      return 'skipped';
    }
    try {
      await this.#applyOrReplace(applier, each);
    } catch (error) {
      if (!hasCode(error, 'API_ERROR')) throw error;
      if (NO_ANSWER.test(error.message)) return 'unanswered';
      if (!isUnasked) throw inFile(file, error);
      const isTheirs = error.status === 409;
      if (isTheirs)
        this.#warn(`the ${titleOf(object)} differs from ${file}, and stays as it was set in the sandbox`);
      else this.#warn(`${file}: ${error.message}. The run goes on without it.`);
      return 'skipped';
    }
    this.#memoryFor(each).set(this.#keys.get(each)!, object);
    return 'applied';
  }

  async #applyWhenAnswered(
    objects: readonly OtherObject[],
    hosts: readonly string[],
    ca: string | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const { client, namespace, context } = this.#cluster;
    const applier = new Applier(client, namespace);
    const impatientAt = performance.now() + PATIENCE_MS;
    const left = new Set(objects);
    const done: OtherObject[] = [];
    const isReady = async (earlierTries: number) => {
      if (performance.now() > impatientAt)
        this.#warn(
          `still holding back ${count([...left])}: no webhook answers at ${hosts.join(', ') || 'its address'}`,
        );
      // The first pause lets the API server notice a webhook that was registered just now.
      return earlierTries > 0 && allAnswer(hosts, ca);
    };
    const applyRest = async () => {
      await poll(isReady, { pauseMs: 100, signal });
      for (const each of left) {
        signal.throwIfAborted();
        // One that the webhook refuses must not keep the others out.
        const outcome = await this.#applyOne(applier, each).catch((error: unknown) =>
          this.#logger.error(explain(error)),
        );
        if (outcome !== 'unanswered') left.delete(each);
        if (outcome === 'applied') done.push(each);
      }
      return left.size === 0;
    };
    await poll(applyRest, { pauseMs: 200, maxPauseMs: 2000, signal });
    if (done.length > 0) this.#logger.info(`applied ${count(done)} to ${context}`);
  }
}
