import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import type { KubeClient } from '../../kube/client.js';
import { hasStatus } from '../../pod/refusals.js';
import { Deployment } from '../../pod/spec.js';
import { deploymentPath, livePods, nameOf } from './deployment.js';

/** The count to restore. It is written together with the zero, so a crash cannot lose it. */
const COUNT_NOTE = 'kdevproxy/replicas';
const POLL_MS = 500;
const CHECK_MS = 2000;
const CALL_TIMEOUT_MS = 4000;
const MAX_ATTEMPTS = 5;

interface Change {
  readonly note: string | null;
  readonly replicas?: number | undefined;
}

/** The count that a run has noted and not restored. It is void once someone else has scaled up. */
export function notedCount({ metadata, spec }: Deployment): number | undefined {
  const note = metadata.annotations[COUNT_NOTE] ?? '';
  return spec.replicas === 0 && /^\d+$/.test(note) ? Number(note) : undefined;
}

/** Keeps a Deployment at zero replicas from `begin` to `end`. */
export class ScaleDown {
  readonly #client: KubeClient;
  readonly #deployment: Deployment;
  readonly #logger: Logger;
  readonly #closing = new AbortController();
  #stage: 'planned' | 'scaled' | 'empty' = 'planned';

  constructor(client: KubeClient, deployment: Deployment, logger: Logger) {
    this.#client = client;
    this.#deployment = deployment;
    this.#logger = logger;
  }

  /** Fails now if `begin` would be refused, and changes nothing. */
  async rehearse(): Promise<void> {
    await this.#patch({ spec: { replicas: 0 } }, '?dryRun=All');
  }

  async begin(): Promise<void> {
    // Set first, because a write that gets no answer may still be stored.
    this.#stage = 'scaled';
    const before = await this.#change((now) => ({
      note: String(notedCount(now) ?? now.spec.replicas),
      replicas: 0,
    }));
    const [name, noted] = [nameOf(before), notedCount(before)];
    this.#logger.info(
      noted === undefined
        ? `scaled ${name} from ${before.spec.replicas} to 0 until kdevproxy ends`
        : `an earlier run left ${name} scaled to 0; it goes back to ${noted} when this one ends`,
    );
    void this.#warnOfScalingUp();
  }

  async untilPodsAreGone(signal: AbortSignal): Promise<void> {
    for (let polls = 0; !this.arePodsGone; polls++) {
      if (polls > 0) await sleep(POLL_MS, undefined, { signal });
      const pods = await livePods(this.#client, this.#deployment);
      if (pods.length === 0) this.#stage = 'empty';
      else if (polls === 0) this.#logger.info(`waiting for its Pods to go: ${pods.map(nameOf).join(', ')}`);
    }
  }

  get arePodsGone(): boolean {
    return this.#stage === 'empty';
  }

  /** The count is not ours to restore if a colleague has taken over meanwhile. */
  async end(isStillOurs: boolean): Promise<void> {
    this.#closing.abort();
    if (this.#stage === 'planned' || !isStillOurs) return;
    const { namespace, name } = this.#deployment.metadata;
    try {
      const count = notedCount(await this.#change((now) => ({ note: null, replicas: notedCount(now) })));
      if (count !== undefined) this.#logger.info(`scaled ${namespace}/${name} back to ${count}`);
    } catch (error) {
      if (hasStatus(error, 404)) return;
      const count = notedCount(this.#deployment) ?? this.#deployment.spec.replicas;
      const command = `kubectl -n ${namespace} scale deployment ${name} --replicas=${count}`;
      this.#logger.warn(
        `cannot scale ${namespace}/${name} back, which the next run or \`${command}\` will do: ${explain(error)}`,
      );
    }
  }

  #read(): Promise<Deployment> {
    const path = deploymentPath(this.#deployment.metadata);
    return this.#client.json('GET', path, Deployment, { timeoutMs: CALL_TIMEOUT_MS });
  }

  #patch(body: object, query = ''): Promise<Deployment> {
    const options = { body, contentType: 'application/merge-patch+json', timeoutMs: CALL_TIMEOUT_MS };
    return this.#client.json('PATCH', deploymentPath(this.#deployment.metadata) + query, Deployment, options);
  }

  /** Gives the Deployment as it was just before. */
  async #change(decide: (now: Deployment) => Change, attempt = 1): Promise<Deployment> {
    const before = await this.#read();
    const { note, replicas } = decide(before);
    const { resourceVersion } = before.metadata;
    try {
      await this.#patch({
        metadata: { resourceVersion, annotations: { [COUNT_NOTE]: note } },
        spec: { replicas },
      });
      return before;
    } catch (error) {
      if (hasStatus(error, 409) && attempt < MAX_ATTEMPTS) return this.#change(decide, attempt + 1);
      throw error;
    }
  }

  async #warnOfScalingUp(): Promise<void> {
    const { signal } = this.#closing;
    let known = 0;
    while (await sleep(CHECK_MS, true, { signal }).catch(() => false)) {
      const replicas = (await this.#read().catch(() => undefined))?.spec.replicas ?? known;
      if (known === 0 && replicas > 0 && !signal.aborted) {
        this.#logger.warn(
          `something has scaled ${nameOf(this.#deployment)} up to ${replicas} again, so the deployed copy may act beside yours. Pause GitOps or the autoscaler for it, and start kdevproxy again.`,
        );
      }
      known = replicas;
    }
  }
}
