import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { explain, KdevproxyError } from '../../base/errors.js';
import type { KubeObject } from '../../base/files/manifests.js';
import { type Logger, onceEach } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Applier, checkAddress, groupOf, inDependencyOrder } from '../../kube/apply.js';
import { inFile } from './manifest.js';
import type { OtherObject } from './other-objects.js';
import type { Plan } from './plan.js';
import { answers, webhookHostsFor } from './webhook-gate.js';

const NAMESPACES = '/api/v1/namespaces';
const POLL_MS = 200;
const PATIENCE_MS = 60_000;
/** How the API server says that nothing answered. It has no code for that. */
const NO_ANSWER = /failed calling webhook|conversion webhook for .* failed/;

function keyOf(object: KubeObject): string {
  const { name, namespace } = checkAddress(object).metadata;
  return JSON.stringify([groupOf(object), object.kind, namespace ?? '', name]);
}

const count = (objects: readonly unknown[]) => `${objects.length} object${objects.length === 1 ? '' : 's'}`;

/** Keeps one cluster in step with the objects of `--apply`. */
export class ObjectSetup {
  readonly #cluster: Cluster;
  readonly #logger: Logger;
  readonly #warn: (message: string) => void;
  readonly #applied = new Map<string, KubeObject>();
  readonly #namespaces = new Set<string>();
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

  /** Applies what has changed. What a webhook of `plan` has to see follows later, once that answers. */
  async apply(plan: Plan, isLastWord: boolean): Promise<void> {
    await this.close();
    const { client, namespace, context } = this.#cluster;
    const applier = new Applier(client, namespace);
    const latest = new Map(plan.objects.map((each) => [keyOf(each.object), each]));
    const changed = [...latest].flatMap(([key, each]) =>
      isDeepStrictEqual(each.object, this.#applied.get(key)) ? [] : [each],
    );
    const unserved = new Set<string>();
    const hosts = new Set<string>();
    const [done, later]: [OtherObject[], OtherObject[]] = [[], []];
    for (const each of inDependencyOrder(changed, ({ object }) => object)) {
      const resource = await applier.resourceOf(each.object);
      if (!resource) {
        unserved.add(`${each.object.kind} (${String(each.object['apiVersion'])})`);
        continue;
      }
      if (resource.namespaced) await this.#provideNamespaceOf(each);
      const needed = each.isFoundation ? [] : webhookHostsFor(resource, plan);
      for (const host of needed) hosts.add(host);
      const outcome = needed.length > 0 ? 'unanswered' : await this.#applyOne(applier, each);
      if (outcome !== 'blocked') (outcome === 'applied' ? done : later).push(each);
    }
    if (done.length > 0) this.#logger.info(`applied ${count(done)} to ${context}`);
    if (!isLastWord) return;
    if (unserved.size > 0)
      this.#warn(`skipped kinds that ${context} does not serve: ${[...unserved].join(', ')}`);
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

  async close(): Promise<void> {
    this.#waiting?.stop.abort();
    await this.#waiting?.done;
    this.#waiting = undefined;
  }

  /** Manifests often count on a namespace that someone made by hand, and a new sandbox has none. */
  async #provideNamespaceOf({ file, object }: OtherObject): Promise<void> {
    const { client, context, namespace, whyBlocked } = this.#cluster;
    const name = checkAddress(object).metadata.namespace || namespace;
    if (this.#namespaces.has(name) || whyBlocked('POST', NAMESPACES)) return;
    this.#namespaces.add(name);
    const { status } = await client.send('POST', NAMESPACES, { body: { metadata: { name } } });
    if (status === 201) this.#logger.info(`created the namespace ${name} in ${context}, for ${file}`);
  }

  async #applyOne(
    applier: Applier,
    { file, object }: OtherObject,
  ): Promise<'applied' | 'unanswered' | 'blocked'> {
    const blocked = this.#cluster.whyBlocked('PATCH', await applier.pathOf(object));
    if (blocked) {
      this.#warn(`not applying the ${object.kind} ${checkAddress(object).metadata.name}: ${blocked}`);
      return 'blocked';
    }
    try {
      await applier.apply(object);
    } catch (error) {
      if (!(error instanceof KdevproxyError) || error.code !== 'API_ERROR') throw error;
      if (NO_ANSWER.test(error.message)) return 'unanswered';
      throw inFile(file, error);
    }
    this.#applied.set(keyOf(object), object);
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
    for (let pauseMs = POLL_MS; left.size > 0;) {
      // The first pause lets the API server notice a webhook that was registered just now.
      await sleep(pauseMs, undefined, { signal });
      if (performance.now() > impatientAt)
        this.#warn(
          `still holding back ${count([...left])}: no webhook answers at ${hosts.join(', ') || 'its address'}`,
        );
      if ((await Promise.all(hosts.map((host) => answers(host, ca)))).includes(false)) continue;
      pauseMs = Math.min(pauseMs * 2, 2000);
      for (const each of left) {
        signal.throwIfAborted();
        // One that the webhook refuses must not keep the others out.
        const outcome = await this.#applyOne(applier, each).catch((error: unknown) =>
          this.#logger.error(explain(error)),
        );
        if (outcome !== 'unanswered') left.delete(each);
        if (outcome === 'applied') done.push(each);
      }
    }
    if (done.length > 0) this.#logger.info(`applied ${count(done)} to ${context}`);
  }
}
