import { isDeepStrictEqual } from 'node:util';
import type { Logger } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import { readManifests } from '../../files/manifests.js';
import { rememberingPipes } from '../../files/pipes.js';
import { listOf } from '../../options/options.js';
import { type Crd, crdsAmong } from './crd-files.js';
import { applyCrds } from './crds.js';
import type { ManifestOptions } from './options.js';
import {
  registerWebhooks,
  type WebhookConfiguration,
  webhooksAmong,
  withLocalConversion,
} from './webhooks.js';

type Options = ManifestOptions & { readonly sandbox: boolean };

interface Destination {
  readonly clusters: readonly Cluster[];
  /** The authority behind the serving certificates that we made. */
  readonly webhookCa: string | undefined;
  readonly signal: AbortSignal;
}

/** Keeps the clusters in step with the files of `--crds` and `--webhooks`. */
export class ClusterSetup {
  readonly #options: Options;
  readonly #logger: Logger;
  readonly #readPath = rememberingPipes((path) => readManifests([path]));
  #crds: readonly Crd[] | undefined;
  #webhooks: readonly WebhookConfiguration[] | undefined;

  constructor(options: Options, logger: Logger) {
    this.#options = options;
    this.#logger = logger;
  }

  /** Rejects if a file is broken. */
  async read(): Promise<{ crds: Crd[]; webhooks: WebhookConfiguration[] }> {
    const { crds, webhooks } = this.#options;
    const manifestsIn = async (paths: readonly string[]) =>
      (await Promise.all(paths.map(this.#readPath))).flat();
    return {
      crds: crdsAmong(await manifestsIn(listOf(crds))),
      webhooks: webhooksAmong(await manifestsIn(webhooks ? [webhooks] : [])),
    };
  }

  /** Makes the next `apply` look at every CRD again. */
  forgetCrds(): void {
    this.#crds = undefined;
  }

  /** Applies what has changed since the last time, and waits until it is served. */
  async apply(destination: Destination): Promise<void> {
    const { crds, webhooks } = await this.read();
    await this.#applyCrds(crds, destination);
    await this.#applyWebhooks(webhooks, destination);
  }

  async #applyCrds(crds: readonly Crd[], { clusters, webhookCa, signal }: Destination): Promise<void> {
    const { sandbox, overwriteCrds } = this.#options;
    const logger = this.#logger;
    const paths = listOf(this.#options.crds);
    if (paths.length > 0 && crds.length === 0 && this.#crds?.length !== 0)
      logger.warn(`found no CRD in ${paths.join(', ')}`);
    const applied = new Map(this.#crds?.map((crd) => [crd.object.metadata.name, crd]));
    const changed = crds
      .filter((crd) => !isDeepStrictEqual(crd, applied.get(crd.object.metadata.name)))
      .map((crd) => (sandbox && webhookCa ? withLocalConversion(crd, webhookCa) : crd));
    for (const cluster of clusters) {
      await applyCrds(changed, cluster, { overwrite: !!(sandbox || overwriteCrds), logger, signal });
    }
    this.#crds = crds;
  }

  async #applyWebhooks(
    wanted: readonly WebhookConfiguration[],
    { clusters, webhookCa: ca }: Destination,
  ): Promise<void> {
    const { sandbox, webhooks: path } = this.#options;
    const logger = this.#logger;
    if (!path || isDeepStrictEqual(wanted, this.#webhooks)) return;
    if (sandbox && ca) {
      if (wanted.length === 0) logger.warn(`found no webhook configuration in ${path}`);
      const previous = this.#webhooks ?? [];
      for (const cluster of clusters) await registerWebhooks(cluster, { wanted, previous, ca, logger });
    } else if (!this.#webhooks) {
      logger.warn(
        'webhooks are not registered, because only the sandbox can call this machine: in any other cluster they would refuse writes for everyone. Use --sandbox to get admission calls.',
      );
    }
    this.#webhooks = wanted;
  }
}
