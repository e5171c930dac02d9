import type { RemoteAccess } from '../cluster/access.js';
import { type Cluster, guardedCluster } from '../cluster/cluster.js';
import type { Active, Feature, Launch, Occasion, Run, Serving } from '../features/feature.js';
import { FEATURES } from '../features/index.js';
import { chain, type Handler, type Layer } from '../kube/handler.js';
import type { ProxyOptions } from './api.js';

/** The features that are on. Each method runs one hook of them all, in the order of their list. */
export class ActiveFeatures {
  readonly #byFeature = new Map<object, Active>();

  static async prepare(options: ProxyOptions, run: Run): Promise<ActiveFeatures> {
    const prepared = new ActiveFeatures();
    for (const feature of FEATURES satisfies readonly Feature<ProxyOptions>[]) {
      const active = await feature.prepare(options, run);
      if (active) prepared.#byFeature.set(feature, active);
    }
    return prepared;
  }

  get all(): Active[] {
    return [...this.#byFeature.values()];
  }

  /** What that feature's `prepare` gave. */
  of<Own>(feature: { prepare(...given: never): Promise<Own> }): Own {
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- it is stored under its own feature
    return this.#byFeature.get(feature) as Own;
  }

  async guard(access: RemoteAccess): Promise<Cluster> {
    const guards = await Promise.all(this.all.map(async (active) => active.guard?.(access)));
    return guardedCluster(
      access,
      guards.filter((guard) => guard !== undefined),
    );
  }

  /** Gives the handler for the child's calls. */
  async attach(cluster: Cluster, clusters: readonly Cluster[]): Promise<Handler> {
    const layers: (Layer | undefined)[] = [];
    for (const active of this.all) layers.push(await active.attach?.(cluster, clusters));
    return chain(layers, cluster.access.handler);
  }

  async onServing(serving: Serving): Promise<void> {
    for (const active of this.all) await active.onServing?.(serving);
  }

  async beforeLaunch(args: readonly string[], occasion: Occasion): Promise<Launch> {
    let launch: Launch = { args, wrapper: [], defaults: {}, overrides: {} };
    for (const active of this.all) launch = (await active.beforeLaunch?.(launch, occasion)) ?? launch;
    return launch;
  }

  async afterExit(): Promise<void> {
    for (const active of this.all) await active.afterExit?.();
  }
}
