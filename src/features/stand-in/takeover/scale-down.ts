import { explain, KdevproxyError } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import type { Logger } from '../../../base/logger.js';
import { poll } from '../../../base/waiting.js';
import type { KubeClient } from '../../../kube/client.js';
import { despiteConflicts, hasStatus, unlessStatus } from '../../../kube/refusals.js';
import { Workload, type ManagedFields } from '../../../pod/spec.js';
import { kubectlFor, livePods, nameOf, workloadPath } from '../../../pod/workload.js';
import { CALL } from './lease-holder.js';
import {
  type Change,
  COUNT_LABEL,
  handedBack,
  MANAGER,
  notedCount,
  ownersOf,
  restored,
  toZero,
  whyNotHeldBack,
} from './replicas.js';

const POLL_MS = 500;
const CHECK_MS = 2000;
const SCALED_UP = 'Pause GitOps or the autoscaler for it, and start kdevproxy again';

/** Scales a Deployment to zero from `begin` to `end`, and tells whether it has stayed there. */
export class ScaleDown {
  readonly #client: KubeClient;
  readonly #deployment: Workload;
  readonly #logger: Logger;
  readonly #closing = new AbortController();
  #hasBegun = false;
  #owners: readonly ManagedFields[] = [];
  #last: { readonly replicas: number; readonly pods: readonly string[] };
  /** The spec at which it was seen with no replicas and no Pods. While that stands, none can come. */
  #quietAt: string | undefined;

  constructor(client: KubeClient, deployment: Workload, logger: Logger) {
    this.#client = client;
    this.#deployment = deployment;
    this.#logger = logger;
    this.#last = { replicas: deployment.spec.replicas, pods: ['unseen'] };
  }

  /** Fails now if `begin` would be refused, and changes nothing. */
  async rehearse(): Promise<void> {
    await this.#patch({ spec: { replicas: 0 } }, '&dryRun=All');
  }

  async begin(): Promise<void> {
    // Set first, because a write that gets no answer may still be stored.
    this.#hasBegun = true;
    const before = await this.#change(toZero);
    const [name, noted, { replicas }] = [nameOf(before), notedCount(before), before.spec];
    this.#owners = ownersOf(before);
    if (replicas > 0) this.#logger.info(`scaled ${name} from ${replicas} to 0 until kdevproxy ends`);
    if (noted)
      this.#logger.info(
        `an earlier run left ${name} scaled to 0; it goes back to ${noted} when this one ends`,
      );
    const look = () => this.confirm().then(ignore, ignore);
    poll(look, { pauseMs: CHECK_MS, signal: this.#closing.signal }).catch(ignore);
  }

  async untilPodsAreGone(signal: AbortSignal): Promise<void> {
    const areGone = async (tries: number) => {
      const reason = await this.confirm();
      if (this.#last.replicas > 0) throw new KdevproxyError('PLACE_TAKEN', reason ?? '');
      if (reason && tries === 0)
        this.#logger.info(`waiting for its Pods to go: ${this.#last.pods.join(', ')}`);
      return !reason;
    };
    if (this.whyNotLeading()) await poll(areGone, { pauseMs: POLL_MS, signal });
  }

  /** Why the deployed copy may be acting, as of the last look. */
  whyNotLeading(): string | undefined {
    const [name, { replicas, pods }] = [nameOf(this.#deployment), this.#last];
    const reason = whyNotHeldBack(replicas, pods.length);
    if (reason === 'scaled up') return `something has scaled ${name} up to ${replicas} again. ${SCALED_UP}`;
    return reason && `the Pods of ${name} have not gone yet`;
  }

  /** The same, by a read that begins now. */
  async confirm(): Promise<string | undefined> {
    const now = await this.#read().catch(unlessStatus(404));
    const [replicas, spec] = [now?.spec.replicas ?? 0, `${now?.metadata.uid}/${now?.metadata.generation}`];
    const needsLook = replicas === 0 && spec !== this.#quietAt;
    const pods = needsLook ? await livePods(this.#client, now ?? this.#deployment, CALL) : [];
    this.#last = { replicas, pods: pods.map(nameOf) };
    if (now && !this.whyNotLeading()) this.#quietAt = spec;
    return this.whyNotLeading();
  }

  /** Rejects if the count is ours to restore, and cannot be. */
  async end(hasPassedOn: () => Promise<boolean>): Promise<void> {
    this.#closing.abort();
    if (!this.#hasBegun || (await hasPassedOn().catch(() => false))) return;
    const name = nameOf(this.#deployment);
    const before = await this.#change(restored).catch((cause: unknown) => {
      if (hasStatus(cause, 404)) return undefined;
      const count = notedCount(this.#deployment) ?? this.#deployment.spec.replicas;
      throw new KdevproxyError(
        'API_ERROR',
        `cannot scale ${name} back, so no operator runs: ${explain(cause)}`,
        {
          hint: `Run \`${kubectlFor(this.#deployment, 'scale')} --replicas=${count}\`. The next run with --deployment restores it too.`,
          cause,
        },
      );
    });
    const count = before && notedCount(before);
    if (count === undefined) return;
    this.#logger.info(`scaled ${name} back to ${count}`);
    await despiteConflicts(() => this.#disown()).catch((error: unknown) =>
      this.#logger.warn(`the next apply of ${name} may need --force-conflicts: ${explain(error)}`),
    );
  }

  #read(): Promise<Workload> {
    return this.#client.json('GET', workloadPath(this.#deployment), Workload, CALL);
  }

  #patch(body: object, query = ''): Promise<Workload> {
    const target = `${workloadPath(this.#deployment)}?fieldManager=${MANAGER}${query}`;
    return this.#client.json('PATCH', target, Workload, {
      ...CALL,
      body,
      contentType: 'application/merge-patch+json',
    });
  }

  /** Gives the Deployment as it was just before. */
  #change(decide: (now: Workload) => Change | undefined): Promise<Workload> {
    return despiteConflicts(async () => {
      const before = await this.#read();
      const [change, { resourceVersion }] = [decide(before), before.metadata];
      if (!change) return before;
      const metadata = { resourceVersion, labels: { [COUNT_LABEL]: change.note } };
      await this.#patch({ metadata, spec: { replicas: change.replicas } });
      return before;
    });
  }

  /** A write of its own, since the server gives each field to the write that changes it. */
  async #disown(): Promise<void> {
    const now = await this.#read();
    const { resourceVersion, managedFields } = now.metadata;
    const owners = ownersOf(now).length > 0 ? [] : this.#owners;
    await this.#patch({ metadata: { resourceVersion, managedFields: handedBack(managedFields, owners) } });
  }
}
