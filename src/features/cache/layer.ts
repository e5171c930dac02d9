import { LRUCache } from 'lru-cache';
import { isValiError } from 'valibot';
import { codeOf, explain } from '../../base/errors.js';
import { type Logger, printable } from '../../base/logger.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { ApiResponse, Handler, Layer } from '../../kube/handler.js';
import { describeObject, type RequestInfo } from '../../kube/request-info.js';
import { Asker } from './ask.js';
import { Definitions } from './definitions.js';
import { Learner } from './learn.js';
import type { Memory } from './memory.js';
import { parseQuery, type Query, startOf } from './query.js';
import { RollCall } from './roll-call.js';
import { Shelf } from './shelf.js';
import { warmAnswer } from './warm.js';

/** How long a query that could not be kept is left alone. */
const RETRY_MS = 60_000;
const MAX_SHUNNED = 1000;

interface Place {
  readonly shelf: Shelf;
  readonly learner: Learner;
}

/** A parser's message quotes what it read, which may be part of a Secret. */
const reasonOf = (error: unknown) =>
  error instanceof SyntaxError || isValiError(error) ? 'an answer is not what we expect' : explain(error);

/** One cluster's warm restarts. */
export class ListCache {
  readonly #context: string;
  readonly #memory: Memory;
  readonly #logger: Logger;
  readonly #definitions: Definitions;
  readonly #rollCall = new RollCall();
  readonly #places = new Map<string, Place>();
  readonly #shunned = new LRUCache<string, true>({ max: MAX_SHUNNED });

  constructor({ context, handler }: Pick<Cluster, 'context' | 'handler'>, memory: Memory, logger: Logger) {
    this.#context = context;
    this.#memory = memory;
    this.#logger = logger;
    this.#definitions = new Definitions(handler);
  }

  readonly layer: Layer = (next) => (request) => {
    const query = parseQuery(request);
    return query && !this.#shunned.has(query.key) ? this.#answer(query, next) : next(request);
  };

  forget(): void {
    for (const { shelf } of this.#places.values()) shelf.release();
  }

  async #answer(query: Query, next: Handler): Promise<ApiResponse> {
    const { request, form, key } = query;
    const warm = form === 'watch' ? undefined : await this.#tryWarm(query, next);
    if (warm) return warm;
    const place = this.#places.get(key) ?? (form === 'watch' ? undefined : this.#open(key, request.info));
    try {
      const response = await next(request);
      // A server that is away may come back with other flags, or from a backup.
      if (response.status >= 500) place?.shelf.release();
      else if (form === 'list') place?.learner.fromList(response, !query.parameters.continue);
      else place?.learner.fromWatch(response, startOf(query));
      return response;
    } catch (error) {
      if (!request.signal.aborted) this.forget();
      throw error;
    }
  }

  async #tryWarm(query: Query, next: Handler): Promise<ApiResponse | undefined> {
    const place = this.#places.get(query.key);
    if (!place) return undefined;
    const { shelf, learner } = place;
    // The later pages of a first list have nothing to gain from waiting for the earlier ones to be read.
    if (!query.parameters.continue) await learner.catchUp();
    const { codec, writers } = shelf;
    const write = query.form === 'list' ? writers.list : writers.stream;
    if (!codec || !write || shelf.count === 0) return undefined;
    shelf.weigh();
    const asker = new Asker(next, query.request);
    try {
      return await warmAnswer({
        ...place,
        query,
        asker,
        codec,
        write,
        definitions: this.#definitions,
        rollCall: this.#rollCall,
      });
    } catch (error) {
      // Something on the way ignores `Accept`, and so the whole list would cross the link twice at each restart.
      if (isValiError(error)) {
        shelf.release();
        this.#shunned.set(query.key, true);
      }
      this.#tell('debug', query.request.info, `is not served warm: ${reasonOf(error)}`);
      return undefined;
    }
  }

  /** Not given the request: these closures would keep its whole answer alive, beside the shelf's copy. */
  #open(key: string, info: RequestInfo): Place {
    const onRelease = (isOversized: boolean) => {
      this.#places.delete(key);
      if (!isOversized) return;
      // Collecting it again would only push out the others.
      this.#shunned.set(key, true);
      this.#tell(
        'info',
        info,
        'does not fit in the cache, so each restart fetches it again; raise --cache-size',
      );
    };
    const giveUp = (error: unknown) => {
      if (codeOf(error) === 'ERR_BUFFER_TOO_LARGE') return shelf.release(true);
      shelf.release();
      this.#shunned.set(key, true, { ttl: RETRY_MS });
      this.#tell('debug', info, `is not kept: ${reasonOf(error)}`);
    };
    const definition = this.#definitions.settled(info).catch((error: unknown) => {
      giveUp(error);
      return undefined;
    });
    const shelf: Shelf = new Shelf({ memory: this.#memory, definition, onRelease });
    void definition.then((settled) => settled ?? shelf.release());
    const place = { shelf, learner: new Learner(shelf, this.#memory.maxBytes, giveUp) };
    this.#places.set(key, place);
    shelf.reserve(key.length);
    return place;
  }

  #tell(level: 'debug' | 'info', info: RequestInfo, text: string): void {
    const context = this.#context;
    this.#logger[level](printable(`${context}: the list of ${describeObject(info)} ${text}`), {
      context,
    });
  }
}
