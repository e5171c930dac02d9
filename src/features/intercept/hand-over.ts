import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { explain, KdevproxyError } from '../../base/errors.js';
import type { Logger } from '../../base/logger.js';
import { poll } from '../../base/waiting.js';
import { hasStatus, unlessStatus } from '../../kube/refusals.js';
import { itemsOf } from '../../pod/spec.js';
import { Lendable, MANAGER } from './loan.js';
import { type Action, type Event, type State, step, type Terms, type Transition } from './machine.js';
import { CONDEMNED_BY, HOLDER } from './relay-objects.js';
import { alreadyIntercepted, CALL, type Relays } from './relays.js';

const [MAX_CONFLICTS, MAX_FAILURES] = [20, 3];
const ENDPOINTS_MS = 10_000;
/** For kube-proxy, which says nothing when it is done. */
const NODES_MS = 500;

const Slice = v.object({
  endpoints: v.nullish(
    v.array(v.object({ targetRef: v.optional(v.object({ name: v.string() }), { name: '' }) })),
    [],
  ),
});

export interface Place {
  readonly relays: Relays;
  /** What is intercepted, for messages. */
  readonly title: string;
  /** The names of the Services that lead to our relay while we intercept. */
  readonly services: readonly string[];
  readonly logger: Logger;
  /** Comes before a relay's Deployment is deleted. */
  readonly beforeRemoval?: (relay: string) => unknown;
}

/** Drives the machine against a cluster. */
export class HandOver {
  state: State = { tasks: [], doubted: [] };
  /** The loans that were given up, with the reason. */
  readonly skipped: string[] = [];
  readonly #place: Place;
  readonly #terms: Terms;
  #hasMoved = false;

  constructor(place: Place, terms: Terms) {
    this.#place = place;
    this.#terms = terms;
  }

  async run(first: Transition, signal?: AbortSignal): Promise<void> {
    let [action, conflicts, failures] = [this.#enter(first), 0, 0];
    while (action.type !== 'done') {
      signal?.throwIfAborted();
      if (action.type === 'yield') throw await this.#refusal(action.relay);
      const loan = 'loan' in action ? action.loan : undefined;
      try {
        action = this.#hear(await this.#carryOut(action));
      } catch (error) {
        const status = error instanceof KdevproxyError ? (error.status ?? 0) : 0;
        const isAnswered = status >= 400 && status < 500;
        action = this.#hear({ type: 'failed', isAnswered });
        if (hasStatus(error, 409) && ++conflicts < MAX_CONFLICTS) continue;
        if ((!isAnswered || status === 429) && ++failures < MAX_FAILURES) continue;
        if (!loan?.isOptional) throw error;
        this.skipped.push(`${loan.title}: ${explain(error)}`);
        action = this.#hear({ type: 'skipped' });
      }
    }
  }

  #enter({ state, action }: Transition): Action {
    this.state = state;
    return action;
  }

  #hear(event: Event): Action {
    return this.#enter(step(this.state, event, this.#terms));
  }

  async #refusal(name: string): Promise<KdevproxyError> {
    const { relays, title } = this.#place;
    const annotations = (await relays.find(name))?.metadata.annotations;
    return alreadyIntercepted(title, annotations?.[name === this.#terms.me ? CONDEMNED_BY : HOLDER]);
  }

  async #carryOut(action: Action): Promise<Event> {
    const { relays, beforeRemoval } = this.#place;
    switch (action.type) {
      case 'read': {
        const object = await relays.client
          .json('GET', action.loan.path, Lendable, CALL)
          .catch(unlessStatus(404));
        return { type: 'read', object };
      }
      case 'look': {
        const relay = await relays.find(this.#terms.me);
        return { type: 'looked', isOurs: !!relay && !relay.metadata.annotations[CONDEMNED_BY] };
      }
      case 'write': {
        const options = { ...CALL, body: action.patch, contentType: 'application/json-patch+json' };
        this.#hasMoved = true;
        await relays.client.json('PATCH', `${action.loan.path}?fieldManager=${MANAGER}`, Lendable, options);
        break;
      }
      case 'condemn':
        await relays.condemn(action.relay);
        break;
      case 'remove':
        await beforeRemoval?.(action.relay);
        await relays.remove(action.relay);
        break;
      case 'drain':
        if (action.towards === 'relay' || this.#hasMoved) await this.#drain(action.towards === 'relay');
        break;
      default:
    }
    return { type: 'succeeded' };
  }

  async #drain(isToRelay: boolean): Promise<void> {
    const { relays, services } = this.#place;
    const { me, abandoned } = this.#terms;
    const selector = encodeURIComponent(`kubernetes.io/service-name in (${services.join()})`);
    const target = `${relays.path('endpointslices', 'discovery.k8s.io')}?labelSelector=${selector}`;
    const haveFollowed = async () => {
      const { items } = await relays.client.json('GET', target, itemsOf(Slice), CALL);
      const pods = items.flatMap(({ endpoints }) => endpoints.map(({ targetRef }) => targetRef.name));
      return isToRelay
        ? pods.length > 0 && pods.every((pod) => pod.startsWith(me))
        : !pods.some((pod) => [me, ...abandoned].some((relay) => pod.startsWith(relay)));
    };
    // Who may not read them can only wait a little longer.
    await poll(haveFollowed, { pauseMs: 50, maxPauseMs: 200, timeoutMs: ENDPOINTS_MS }).catch(() =>
      sleep(2 * NODES_MS),
    );
    await sleep(NODES_MS);
  }
}
