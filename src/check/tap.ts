import { poll } from '../base/waiting.js';
import type { Cluster } from '../cluster/cluster.js';
import { overhear, readBody } from '../kube/body.js';
import { asksForDryRun } from '../kube/dry-run.js';
import { type ApiRequest, type ApiResponse, type Handler, type Layer } from '../kube/handler.js';
import { objectName } from '../kube/object-name.js';
import { isWrite, sendsInitialEvents } from '../kube/request-info.js';
import { queryValues, splitTarget } from '../kube/request-target.js';
import { isBookkeepingResource } from './state/bookkeeping.js';
import { addressKey, collectionKey, type Life } from './state/life.js';
import type { World } from './state/world.js';
import { describeCall, type Target } from './trial.js';

const MAX_LOGGED = 400;
const DEAF_PAUSE_MS = 50;
const STORED_SUBRESOURCES = new Set(['', 'status', 'scale', 'finalize', 'eviction']);

/** A call of the operator, on its way. */
export interface Passing {
  /** The body of a write is whole. */
  readonly request: ApiRequest;
  readonly target: Target;
  readonly cluster: Cluster;
  /** It asks to store something that is compared. */
  readonly isWrite: boolean;
  readonly next: Handler;
}

export type Interceptor = (call: Passing) => Promise<ApiResponse>;

export interface LogEntry {
  readonly step: number;
  readonly text: string;
  /** It tells of what the trial did. */
  readonly isMishap?: boolean;
}

/** The server may answer such a read from a cache that is behind. */
export const allowsOldData = (request: ApiRequest): boolean =>
  queryValues(splitTarget(request.target).query, 'resourceVersion')[0] === '0' &&
  !sendsInitialEvents(request);

/** What one run's operator has asked of the clusters. */
export class Calls {
  readonly log: LogEntry[] = [];
  /** By `collectionKey`: what its present process watches, and what it ever read in a way that allows old data. */
  readonly watched = new Set<string>();
  readonly readOld = new Set<string>();
  /** By `addressKey`: what it created or deleted itself. The name is empty for a whole collection. */
  readonly ownObjects = new Set<string>();
  /** By `addressKey`: what it writes whenever it starts. */
  readonly atStart = new Map<string, Life['atStart']>();
  /** A step's number and a `collectionKey`, for the watches that brought it something then. */
  readonly heard = new Set<string>();
  hasListed = false;
  total = 0;
  /** A call that is repeated while nothing changes is a retry or a poll, and no sign of work. */
  readonly #known = new Set<string>();
  #open = 0;
  #hasNews = false;
  /** The calls of an operator that is about to be killed get no answer. A failure might end it first. */
  isDeaf = false;
  intercept: Interceptor = ({ request, next }) => next(request);

  note(entry: LogEntry): void {
    if (this.log.length < MAX_LOGGED || entry.isMishap) this.log.push(entry);
  }

  /** Whether a call that is no repetition is open, or has been since the last question. */
  takeNews(): boolean {
    const hasNews = this.#hasNews || this.#open > 0;
    this.#hasNews = false;
    return hasNews;
  }

  forgetRepetitions(): void {
    this.#known.clear();
  }

  async count(call: string, answer: Promise<ApiResponse>): Promise<ApiResponse> {
    if (this.#known.has(call)) return answer;
    this.#known.add(call);
    this.#open++;
    return answer.finally(() => {
      this.#open--;
      this.#hasNews = true;
    });
  }
}

/** Stands in the way of one operator's calls, for all of its runs. */
export class Tap {
  calls = new Calls();
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
  }

  readonly layer =
    (cluster: Cluster): Layer =>
    (next) =>
    async (given) => {
      const { calls } = this;
      const { verb, group, resource, subresource, name, path } = given.info;
      const request = isWrite(given.info) ? { ...given, body: await readBody(given.body) } : given;
      if (calls.isDeaf) await poll(() => !calls.isDeaf, { pauseMs: DEAF_PAUSE_MS, signal: request.signal });
      if (isBookkeepingResource(given.info) || this.#world.locks.some((lock) => lock.path === path))
        return next(request);
      const namespace = resource === 'namespaces' ? '' : given.info.namespace;
      const target = { cluster: cluster.context, verb, group, resource, subresource, namespace, name };
      const stores = isWrite(given.info) && STORED_SUBRESOURCES.has(subresource) && !asksForDryRun(request);
      const noted: Handler = async (sent) =>
        this.#note(calls, target, stores && sent === request ? request : undefined, await next(sent));
      if (allowsOldData(request)) calls.readOld.add(collectionKey(target));
      calls.total++;
      const answer = calls.intercept({ request, target, cluster, isWrite: stores, next: noted });
      return calls.count(`${cluster.context} ${verb} ${path}`, answer);
    };

  async #note(
    calls: Calls,
    target: Target,
    write: ApiRequest | undefined,
    response: ApiResponse,
  ): Promise<ApiResponse> {
    const { status } = response;
    calls.hasListed ||= target.verb === 'list';
    if (target.verb === 'watch' && status < 300) {
      calls.watched.add(collectionKey(target));
      overhear(response.tunnel ?? response.body, () =>
        calls.heard.add(`${this.#world.step} ${collectionKey(target)}`),
      );
    }
    if (!write) return response;
    const isNameless = target.verb === 'create' && !target.name && status < 300;
    const body = isNameless ? await readBody(response.body) : undefined;
    const asked = () =>
      target.verb === 'create' && Buffer.isBuffer(write.body) ? objectName(write, write.body) : '';
    const named = { ...target, name: body ? objectName(response, body) : target.name || asked() };
    const key = addressKey(named);
    if (status === 201 || (status < 300 && target.verb.startsWith('delete'))) calls.ownObjects.add(key);
    if (status < 300 && this.#world.step === 0)
      calls.atStart.set(key, calls.ownObjects.has(key) ? 'made' : 'written');
    calls.note({ step: this.#world.step, text: `${describeCall(named)}: ${status}` });
    return body ? { ...response, body } : response;
  }
}
