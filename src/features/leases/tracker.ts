import { onAbort } from '../../base/abort.js';
import { poll } from '../../base/waiting.js';
import { bufferIfSmall, decompressed } from '../../kube/body.js';
import type { KubeClient } from '../../kube/client.js';
import type { ApiRequest, ApiResponse, Handler, Layer } from '../../kube/handler.js';
import { mediaType } from '../../kube/headers.js';
import { decodeLease, Lease, leasePath } from '../../kube/lease.js';
import { isLease } from '../../kube/request-info.js';

const MAX_LEASE_BYTES = 512 * 1024;
/** Restarts wait for these calls, so a dead link must not hold them up for long. */
export const LEASE_TIMEOUT_MS = 3000;

export interface HeldLease {
  readonly namespace: string;
  readonly name: string;
  readonly holder: string;
}

export interface TrackerOptions {
  readonly client: KubeClient;
  /** Called once for each Lease that the child waits for. */
  readonly onHeldByOther: (lease: string, holder: string) => void;
  /**
   * How often the child must read or write a Lease before it counts as taking part in an election.
   * An election repeats itself; `kubectl apply` and `kubectl get` do not.
   */
  readonly repeats: number;
}

async function readLease(
  response: ApiResponse,
): Promise<{ response: ApiResponse; lease?: Lease | undefined }> {
  if (response.status >= 300) return { response };
  const body = await bufferIfSmall(response.body, MAX_LEASE_BYTES);
  const lease = Buffer.isBuffer(body)
    ? decodeLease(decompressed(response, body), mediaType(response.headers))
    : undefined;
  return { response: { ...response, body }, lease };
}

/** Learns from one cluster's traffic which Leases the child holds, and which it waits for. */
export class LeaseTracker {
  readonly #options: TrackerOptions;
  readonly #held = new Map<string, HeldLease & { writes: number }>();
  /** Outlives a child, so that its successor's wait is not blamed on a stranger. */
  readonly #ownHolders = new Map<string, string>();
  readonly #foreignSightings = new Map<string, number>();
  #writing = 0;

  constructor(options: TrackerOptions) {
    this.#options = options;
  }

  readonly layer: Layer = (next) => (request) => {
    const { info } = request;
    if (!isLease(info)) return next(request);
    if (info.verb === 'get') return this.#read(request, next);
    if (!['create', 'update', 'patch'].includes(info.verb)) return next(request);
    this.#writing++;
    return this.#write(request, next).finally(() => this.#writing--);
  };

  /** Gives, and forgets, what the child held. Call it when the child is dead. */
  async takeHeld(): Promise<HeldLease[]> {
    await poll(() => this.#writing === 0, { pauseMs: 5, timeoutMs: LEASE_TIMEOUT_MS });
    const held = [...this.#held.values()].filter(({ writes }) => writes >= this.#options.repeats);
    this.#held.clear();
    return held;
  }

  async #read(request: ApiRequest, next: Handler): Promise<ApiResponse> {
    const { response, lease } = await readLease(await next(request));
    const key = `${request.info.namespace}/${request.info.name}`;
    const holder = lease?.spec.holderIdentity;
    if (!holder || holder === this.#ownHolders.get(key)) return response;
    const sightings = (this.#foreignSightings.get(key) ?? 0) + 1;
    this.#foreignSightings.set(key, sightings);
    if (sightings === this.#options.repeats) this.#options.onHeldByOther(key, holder);
    return response;
  }

  async #write(request: ApiRequest, next: Handler): Promise<ApiResponse> {
    const { namespace, name, verb } = request.info;
    // Read first, while the child is still there to send it.
    const body = request.body && (await bufferIfSmall(request.body, MAX_LEASE_BYTES));
    if (!Buffer.isBuffer(body)) return next({ ...request, body });
    const needsNoLook = verb === 'create' || this.#held.has(`${namespace}/${name}`);
    const before = needsNoLook ? undefined : await this.#lookUp(namespace, name);
    // A child that dies in this moment may still become the holder, and only the answer tells.
    const hangup = new AbortController();
    onAbort(request.signal, () => setTimeout(() => hangup.abort(), LEASE_TIMEOUT_MS).unref());
    const { response, lease } = await readLease(
      await next({ ...request, body, streamLength: undefined, signal: hangup.signal }),
    );

    // Labelling someone else's Lease is not holding it.
    const touchesSpec = verb !== 'patch' || /holderIdentity|renewTime/.test(body.toString());
    const isUnmoved =
      lease?.spec.holderIdentity === before?.spec.holderIdentity &&
      lease?.spec.renewTime === before?.spec.renewTime;
    if (lease && touchesSpec && !isUnmoved) this.#record(namespace, lease);
    return response;
  }

  async #lookUp(namespace: string, name: string): Promise<Lease | undefined> {
    return this.#options.client
      .json('GET', leasePath(namespace, name), Lease, { timeoutMs: LEASE_TIMEOUT_MS })
      .catch(() => undefined);
  }

  #record(namespace: string, { metadata: { name }, spec: { holderIdentity: holder } }: Lease): void {
    const key = `${namespace}/${name}`;
    const earlier = this.#held.get(key);
    // An empty holder is a release, and another one is a hand-over.
    if (!holder || (earlier && earlier.holder !== holder)) {
      this.#held.delete(key);
      return;
    }
    this.#held.set(key, { namespace, name, holder, writes: (earlier?.writes ?? 0) + 1 });
    this.#ownHolders.set(key, holder);
  }
}
