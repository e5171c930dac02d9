import { isDeepStrictEqual } from 'node:util';
import { onceEach } from '../../base/logger.js';
import { listOf } from '../../base/options/options.js';
import type { Cluster } from '../../cluster/cluster.js';
import { isBuiltIn } from '../../kube/apply.js';
import type { Run } from '../feature.js';
import type { Crd } from './crd-files.js';
import { applyCrds, describeGaps } from './crds.js';
import { ObjectSetup } from './object-setup.js';
import type { Plan } from './plan.js';
import type { SetupOptions } from './sources.js';
import { registerWebhooks, removeWebhooks, type WebhookConfiguration } from './webhooks.js';
import { tolerating } from './worked-out.js';

/** Keeps one cluster in step with a plan, and writes only what has changed since the last one. */
export class ClusterSetup {
  readonly #cluster: Cluster;
  readonly #given: SetupOptions;
  readonly #run: Run;
  readonly #warn: (message: string) => void;
  readonly #objects: ObjectSetup;
  #crds = new Map<string, Crd>();
  #webhooks: readonly WebhookConfiguration[] = [];

  constructor(cluster: Cluster, given: SetupOptions, run: Run) {
    this.#cluster = cluster;
    this.#given = given;
    this.#run = run;
    this.#warn = onceEach(run.logger);
    this.#objects = new ObjectSetup(cluster, run.logger);
  }

  /** Makes the next `apply` look at every CRD and object again. */
  forget(): void {
    this.#crds.clear();
    this.#objects.forget();
  }

  /** Before the generator has run, CRDs may be out of date, and a custom resource could be refused for that. */
  applyBuiltIn(plan: Plan): Promise<void> {
    return this.#objects.apply(
      { ...plan, objects: plan.objects.filter(({ object }) => isBuiltIn(object)) },
      false,
    );
  }

  /** Resolves when the cluster serves the CRDs. */
  async apply(plan: Plan, signal: AbortSignal | undefined): Promise<void> {
    const { logger } = this.#run;
    await this.#unlessWorkedOut('crds', () => this.#applyCrds(plan.crds, signal));
    // Before the webhooks, which would refuse what the operator needs in order to start.
    await this.#objects.apply({ ...plan, objects: plan.objects.filter((each) => each.isFoundation) }, false);
    if (!isDeepStrictEqual(plan.webhooks, this.#webhooks)) {
      await this.#unlessWorkedOut('webhooks', async () => {
        await registerWebhooks(this.#cluster, plan.webhooks, this.#webhooks, logger);
        this.#webhooks = plan.webhooks;
      });
    }
    await this.#objects.apply(plan, true);
  }

  async close(): Promise<void> {
    await this.#objects.close();
    await this.removeStoredWebhooks().catch(() => {});
  }

  /** In a sandbox that is kept, they would refuse writes when no operator runs. */
  async removeStoredWebhooks(): Promise<void> {
    if (this.#given.state) await removeWebhooks(this.#cluster);
  }

  async #applyCrds(crds: readonly Crd[], signal: AbortSignal | undefined): Promise<void> {
    const { isSandbox, workedOut, logger } = this.#run;
    const changed = crds.filter((crd) => !isDeepStrictEqual(crd, this.#crds.get(crd.object.metadata.name)));
    const overwrite = isSandbox || !!this.#given.overwriteCrds;
    if (isSandbox || !workedOut.has('crds')) {
      await applyCrds(changed, this.#cluster, { isSandbox, overwrite, logger, signal });
    } else {
      const gaps = await describeGaps(changed, this.#cluster, listOf(this.#given.crds));
      if (gaps) logger.warn(gaps);
    }
    this.#crds = new Map(crds.map((crd) => [crd.object.metadata.name, crd]));
  }

  #unlessWorkedOut(flag: string, step: () => Promise<void>): Promise<void> {
    const isWorkedOut = this.#run.workedOut.has(flag) && listOf(this.#given.apply).length === 0;
    return tolerating(isWorkedOut, this.#warn, step);
  }
}
