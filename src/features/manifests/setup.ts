import { isDeepStrictEqual } from 'node:util';
import { KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { listOf } from '../../base/options/options.js';
import type { Cluster } from '../../cluster/cluster.js';
import { isBuiltIn } from '../../kube/apply.js';
import type { WebhookConfiguration } from '../../kube/webhooks.js';
import type { Run } from '../feature.js';
import { conversionOf, mergeCrds } from './conversion.js';
import type { Crd } from './crd-files.js';
import { applyCrds, deleteCrd, describeGaps } from './crds.js';
import { ObjectSetup } from './object-setup.js';
import type { SetupOptions } from './options.js';
import { callsService } from './other-objects.js';
import type { Contents, Plan } from './plan.js';
import type { Tolerance } from './tolerance.js';
import { allAnswer, webhookHosts } from './webhook-gate.js';
import { registerWebhooks, removeWebhooks } from './webhooks.js';

/** Keeps one cluster in step with a plan, and writes only what has changed since the last one. */
export class ClusterSetup {
  readonly #cluster: Cluster;
  readonly #given: SetupOptions;
  readonly #run: Run;
  readonly #tolerance: Tolerance;
  readonly #objects: ObjectSetup;
  readonly #stopEarly = new AbortController();
  #early: Promise<readonly Crd[]> = Promise.resolve([]);
  #plan: Plan | undefined;
  #crds = new Map<string, Crd>();
  /** Unknown after a failure, when any of `#tried` may be there. */
  #webhooks: readonly WebhookConfiguration[] | undefined = [];
  #tried: readonly WebhookConfiguration[] = [];

  constructor(cluster: Cluster, given: SetupOptions, run: Run, tolerance: Tolerance) {
    this.#cluster = cluster;
    this.#given = given;
    this.#run = run;
    this.#tolerance = tolerance;
    this.#objects = new ObjectSetup(cluster, run.logger);
  }

  /** The latest that the cluster has. */
  get plan(): Plan | undefined {
    return this.#plan;
  }

  /** Makes the next `apply` look at every CRD and object again. */
  forget(): void {
    this.#crds.clear();
    this.#objects.forget();
  }

  /**
   * What can go into a sandbox while the build runs. CRDs may be out of date until then, so a custom resource could
   * be refused, and they go only where nothing is stored under them.
   */
  async applyEarly({ crds, installedCrds, objects }: Contents): Promise<void> {
    const isNew = !this.#given.state && !this.#run.isSandboxShared;
    const plain = mergeCrds(crds, installedCrds).filter(
      (crd) => !crd.patched && !conversionOf(crd.object.spec),
    );
    // `apply` tries again, and reports a failure.
    if (isNew)
      this.#early = this.#applyCrds(plain, this.#stopEarly.signal)
        .catch(ignore)
        .then(() => plain);
    const plan = { crds: [], webhooks: [], objects, certs: undefined };
    await this.#objects.apply(plan, ({ object }) => isBuiltIn(object) && !callsService(object));
  }

  /** Resolves when the cluster serves the CRDs. */
  async apply(plan: Plan, signal: AbortSignal | undefined): Promise<void> {
    const steps = await Promise.allSettled([
      this.#step('crds', () => this.#applyOverEarly(plan.crds, signal)),
      // Before the webhooks, which would refuse what the operator needs in order to start.
      this.#objects.apply(plan, ({ isFoundation }) => isFoundation),
    ]);
    for (const step of steps) if (step.status === 'rejected') throw step.reason;
    await this.#step('webhooks', () => this.#register(plan.webhooks));
    this.#plan = plan;
    await this.#objects.apply(plan);
  }

  async webhooksAnswer(): Promise<boolean> {
    return !this.#plan || !this.#run.isSandbox || allAnswer(webhookHosts(this.#plan), this.#plan.certs?.ca);
  }

  warnOfSamplesOutside(watched: readonly string[]): void {
    this.#objects.warnOfSamplesOutside(watched);
  }

  /** In a sandbox that goes on, our webhooks would refuse writes when no operator runs. */
  async close(): Promise<void> {
    this.#stopEarly.abort();
    await Promise.all([this.#early, this.#objects.close()]);
    if (this.#given.state || this.#run.isSandboxShared) await this.#register([]).catch(ignore);
  }

  /** Those that a run which was killed has left in its state. */
  async removeStoredWebhooks(): Promise<void> {
    if (this.#given.state && !this.#run.isSandboxShared) await removeWebhooks(this.#cluster);
  }

  async #register(webhooks: readonly WebhookConfiguration[]): Promise<void> {
    if (isDeepStrictEqual(webhooks, this.#webhooks)) return;
    const previous = this.#tried;
    [this.#webhooks, this.#tried] = [undefined, [...previous, ...webhooks]];
    await registerWebhooks(this.#cluster, webhooks, previous, this.#run.logger);
    this.#webhooks = this.#tried = webhooks;
  }

  /** The generator may have changed what cannot be updated, such as a CRD's scope. */
  async #applyOverEarly(crds: readonly Crd[], signal: AbortSignal | undefined): Promise<void> {
    const early = await this.#early;
    this.#early = Promise.resolve([]);
    try {
      await this.#applyCrds(crds, signal);
    } catch (error) {
      if (early.length === 0 || !(error instanceof KdevproxyError) || error.status !== 422) throw error;
      const stale = early.filter((old) => !crds.some((crd) => isDeepStrictEqual(crd, old)));
      await Promise.all(stale.map((crd) => deleteCrd(crd, this.#cluster, signal)));
      this.#crds.clear();
      await this.#applyCrds(crds, signal);
    }
  }

  async #applyCrds(crds: readonly Crd[], signal: AbortSignal | undefined): Promise<void> {
    const { isSandbox, logger } = this.#run;
    const changed = crds.filter((crd) => !isDeepStrictEqual(crd, this.#crds.get(crd.object.metadata.name)));
    const overwrite = isSandbox || !!this.#given.overwriteCrds;
    if (isSandbox || !this.#tolerance.covers('crds')) {
      await applyCrds(changed, this.#cluster, { isSandbox, overwrite, logger, signal });
    } else {
      const named = listOf(this.#given.crds).map((path) => `--crds ${path}`);
      const flags = this.#given.installCrds ? '--install-crds always' : named.join(' ');
      const gaps = await describeGaps(changed, this.#cluster, flags);
      if (gaps) logger.warn(gaps);
    }
    this.#crds = new Map(crds.map((crd) => [crd.object.metadata.name, crd]));
  }

  /** The objects of `--apply` count on both, so then a failure is never tolerated. */
  #step(part: 'crds' | 'webhooks', step: () => Promise<void>): Promise<void> {
    return listOf(this.#given.apply).length > 0 ? step() : this.#tolerance.of(part, step);
  }
}
