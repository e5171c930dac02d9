import { setTimeout as sleep } from 'node:timers/promises';
import { invalidOption } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import type { Logger } from '../../base/logger.js';
import type { OneOrMany } from '../../base/options/options.js';
import type { Cluster } from '../../cluster/cluster.js';
import { bufferIfSmall, MAX_OBJECT_BYTES, openStreamOf, whenOver } from '../../kube/body.js';
import {
  type ApiRequest,
  type ApiResponse,
  DroppedCall,
  type Handler,
  type Layer,
} from '../../kube/handler.js';
import { objectName } from '../../kube/object-name.js';
import { describeObject, sendsInitialEvents } from '../../kube/request-info.js';
import { injectedAnswer } from './answers.js';
import { type Candidate, Fault } from './fault.js';
import { type ActiveFault, checkRule, type FaultRule } from './rule.js';

/** It counts as open from when it is sent: a rule that is added before the answer must not miss it. */
interface OpenWatch extends Candidate {
  readonly answer: Promise<ApiResponse>;
}

function cutAfter(milliseconds: number, response: ApiResponse): void {
  const timer = setTimeout(() => openStreamOf(response)?.destroy(), milliseconds).unref();
  whenOver(response, () => clearTimeout(timer));
}

/** A create has the object's name in its body. */
async function withName(request: ApiRequest): Promise<ApiRequest> {
  if (request.info.verb !== 'create' || request.info.name || !request.body) return request;
  const body = await bufferIfSmall(request.body, MAX_OBJECT_BYTES);
  return {
    ...request,
    body,
    info: { ...request.info, name: Buffer.isBuffer(body) ? objectName(request, body) : '' },
  };
}

/** The faults of one proxy. Counts are shared by its clusters. */
export class Faults {
  readonly #logger: Logger;
  readonly #faults = new Set<Fault>();
  readonly #openWatches = new Set<OpenWatch>();
  /** Not known before the clusters are. */
  #contexts: readonly string[] | undefined;

  constructor(rules: OneOrMany<FaultRule | string> | undefined, logger: Logger) {
    this.#logger = logger;
    for (const rule of [rules ?? []].flat()) this.add(rule);
  }

  add(rule: FaultRule | string): ActiveFault {
    const fault = new Fault(checkRule(rule));
    this.#checkContext(fault);
    this.#faults.add(fault);
    if (fault.endsWatches) void this.#endOpenWatches(fault);
    return {
      get fired() {
        return fault.fired;
      },
      remove: () => void this.#faults.delete(fault),
    };
  }

  layer(cluster: Cluster, all: readonly Cluster[]): Layer {
    this.#contexts = all.map(({ context }) => context);
    for (const fault of this.#faults) this.#checkContext(fault);
    return (next) => {
      const tracked: Handler = (request) => {
        const answer = next(request);
        if (request.info.verb === 'watch') this.#track({ cluster, info: request.info, answer });
        return answer;
      };
      return (request) =>
        this.#faults.size > 0 ? this.#inject(request, tracked, cluster) : tracked(request);
    };
  }

  close(): void {
    for (const { fired, rule } of this.#faults) {
      if (fired === 0)
        this.#logger.warn(`--fault '${rule.text}' never struck. Check its verb, resource and name.`);
    }
  }

  /** Such a rule would never strike, and a test that expects the operator to survive it would pass. */
  #checkContext({ rule: { context, text } }: Fault): void {
    if (context === undefined || !this.#contexts || this.#contexts.includes(context)) return;
    throw invalidOption(
      `--fault '${text}': this proxy serves no context ${JSON.stringify(context)}`,
      `Give one of ${this.#contexts.join(', ')}.`,
    );
  }

  /** Asks discovery only when a rule may have named this resource in another way. */
  async #learnNames({ cluster, info }: Candidate): Promise<void> {
    if ([...this.#faults].some(({ rule }) => rule.resource && rule.resource !== info.resource))
      await cluster.names.learn(info);
  }

  async #inject(original: ApiRequest, next: Handler, cluster: Cluster): Promise<ApiResponse> {
    const request = await withName(original);
    const candidate = { cluster, info: request.info, isList: sendsInitialEvents(request) };
    await this.#learnNames(candidate);
    const rule = [...this.#faults].find((fault) => fault.matches(candidate) && fault.strikes())?.rule;
    const forward = () => next({ ...request, info: original.info });
    if (!rule) return forward();

    this.#logger.debug(`--fault '${rule.text}' strikes ${request.info.verb} ${describeObject(request.info)}`);
    if (rule.cut) {
      const response = await forward();
      cutAfter(rule.delay ?? 0, response);
      return response;
    }
    if (rule.delay) await sleep(rule.delay, undefined, { signal: request.signal });
    if (rule.status) return injectedAnswer(request, rule.status, rule);
    if (!rule.drop) return forward();
    throw new DroppedCall();
  }

  #track(watch: OpenWatch): void {
    const forget = () => void this.#openWatches.delete(watch);
    this.#openWatches.add(watch);
    watch.answer.then((response) => whenOver(response, forget), forget);
  }

  /** An informer would not meet a new rule for minutes. For 410, the watch that it opens next gets the event. */
  async #endOpenWatches(fault: Fault): Promise<void> {
    const { times = Infinity, cut, delay = 0 } = fault.rule;
    let left = times;
    for (const watch of new Set(this.#openWatches)) {
      await this.#learnNames(watch);
      if (left === 0 || !fault.matches(watch)) continue;
      if (cut && !fault.strikes()) continue;
      left--;
      watch.answer.then((response) => cutAfter(cut ? delay : 0, response), ignore);
    }
  }
}
