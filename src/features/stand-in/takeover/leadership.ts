import { onAbort } from '../../../base/abort.js';
import { explain } from '../../../base/errors.js';
import type { Logger } from '../../../base/logger.js';
import { poll } from '../../../base/waiting.js';
import type { ApiResponse, Layer } from '../../../kube/handler.js';
import { describeObject, isWrite, type RequestInfo } from '../../../kube/request-info.js';
import { statusResponse } from '../../../kube/status.js';

/** Time alone ends a wait or a lead, and a timer that was set before a sleep would come late. */
const POLL_MS = 50;

const acts = (info: RequestInfo) => isWrite(info) || ['exec', 'attach'].includes(info.subresource);

/** One thing that keeps the deployed copy from acting. Both methods give the reason if it does not. */
export interface Hold {
  /** By what is known already. */
  whyNotLeading(): string | undefined;
  /** By a read that begins now. */
  confirm(): Promise<string | undefined>;
}

/** Lets the child start, and write, only while we lead. */
export class Leadership {
  readonly #holds: readonly Hold[];
  readonly #logger: Logger;
  /** Each gives up a write that has no answer yet. */
  readonly #underWay = new Set<(reason: string) => void>();
  readonly #timer = setInterval(() => this.#check(), POLL_MS).unref();
  #standing: 'new' | 'leading' | 'lost' = 'new';

  constructor(holds: readonly Hold[], logger: Logger) {
    this.#holds = holds;
    this.#logger = logger;
  }

  readonly layer: Layer = (next) => async (request) => {
    if (!acts(request.info)) return next(request);
    const { verb } = request.info;
    const refusal = (reason: string) =>
      statusResponse(
        503,
        `refused ${verb} ${describeObject(request.info)} until kdevproxy leads: ${reason}.`,
      );
    const reason = this.#check() ?? (await this.#confirm()) ?? this.#check();
    if (reason) return refusal(reason);

    // A write that waits for a login or a connection must not go out after the lead has passed on.
    const hangup = new AbortController();
    onAbort(request.signal, () => hangup.abort());
    return new Promise<ApiResponse>((resolve, reject) => {
      const giveUp = (why: string) => {
        resolve(refusal(why));
        hangup.abort();
      };
      this.#underWay.add(giveUp);
      next({ ...request, signal: hangup.signal })
        .finally(() => this.#underWay.delete(giveUp))
        .then(resolve, reject);
    });
  };

  async reached(signal: AbortSignal): Promise<void> {
    await poll(() => !this.#check(), { pauseMs: POLL_MS, signal });
  }

  close(): void {
    clearInterval(this.#timer);
  }

  /** Whoever deletes a Lease or scales up tells nobody, so each write pays for one more round trip. */
  async #confirm(): Promise<string | undefined> {
    const reasons = this.#holds.map((hold) =>
      hold.confirm().catch((error: unknown) => `the lead cannot be confirmed (${explain(error)})`),
    );
    return (await Promise.all(reasons)).find(Boolean);
  }

  #check(): string | undefined {
    const reason = this.#holds.map((hold) => hold.whyNotLeading()).find(Boolean);
    if (!reason) {
      if (this.#standing === 'lost') this.#logger.info("leading again: the operator's writes go through");
      this.#standing = 'leading';
    } else if (this.#standing === 'leading') {
      this.#logger.warn(
        `lost the lead: ${reason}. The operator's writes are refused until kdevproxy leads again.`,
      );
      this.#standing = 'lost';
      for (const giveUp of this.#underWay) giveUp(reason);
    }
    return reason;
  }
}
