import { randomUUID } from 'node:crypto';
import { PassThrough } from 'node:stream';
import * as v from 'valibot';
import { onAbort } from '../../base/abort.js';
import { readBody } from '../../kube/body.js';
import type { ApiRequest, ApiResponse, Handler } from '../../kube/handler.js';
import { headerValue, mediaType } from '../../kube/headers.js';
import { decodeLease, free, Lease, LEASE_TYPE, microTime } from '../../kube/lease.js';
import { isLease, type RequestInfo } from '../../kube/request-info.js';
import { statusResponse } from '../../kube/status.js';
import { patched } from './patch.js';

const JSON_HEADERS = ['Content-Type', 'application/json'];

export type IsOwn = (namespace: string, name: string) => boolean;
type View = (lease: Lease) => object;

interface Slot {
  lease: Lease;
  /** Each with how its client is to see the Lease. */
  readonly watchers: Map<PassThrough, View>;
}

/** Clients that prefer protobuf take JSON too. */
function answer(object: object): ApiResponse {
  const body = Buffer.from(JSON.stringify(object));
  return { status: 200, headers: [...JSON_HEADERS, 'Content-Length', String(body.length)], body };
}

const event = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;

/** Clients disagree on how a free Lease looks. Those on kube-rs send that name, or none. */
function viewFor({ headers }: ApiRequest): View {
  const { holderIdentity } = free(/^$|kube-rs/.test(headerValue(headers, 'user-agent') ?? ''));
  return (lease) =>
    lease.spec.holderIdentity ? lease : { ...lease, spec: { ...lease.spec, holderIdentity } };
}

/** The child's side of the election: Leases in memory, which exist from the start and are free. */
export class OwnLeases {
  readonly #isOwn: IsOwn;
  readonly #slots = new Map<string, Slot>();
  #version = 0;

  constructor(isOwn: IsOwn) {
    this.#isOwn = isOwn;
  }

  /** Answers the calls that it `covers`. */
  readonly handler: Handler = (request) => this.#serve(request);

  covers(info: RequestInfo): boolean {
    return isLease(info) && info.name !== '' && this.#isOwn(info.namespace, info.name);
  }

  free({ namespace, name, holder }: { namespace: string; name: string; holder: string }): boolean {
    const slot = this.#slots.get(`${namespace}/${name}`);
    if (slot?.lease.spec.holderIdentity === holder) this.#free(slot);
    return slot !== undefined;
  }

  freeAll(): void {
    for (const slot of this.#slots.values()) this.#free(slot);
  }

  #free(slot: Slot): void {
    // Some clients look at the times alone, and fail on a Lease that has none.
    const longAgo = microTime(0);
    const spec = {
      ...free(true),
      holderIdentity: '',
      acquireTime: longAgo,
      renewTime: longAgo,
      leaseTransitions: 0,
    };
    this.#store(slot, { ...slot.lease, spec });
  }

  #store(slot: Slot, { metadata, spec }: Lease): void {
    const { name, namespace, uid } = slot.lease.metadata;
    const resourceVersion = String(++this.#version);
    slot.lease = { ...LEASE_TYPE, metadata: { ...metadata, name, namespace, uid, resourceVersion }, spec };
    for (const [watcher, view] of slot.watchers) watcher.write(event('MODIFIED', view(slot.lease)));
  }

  #slotOf({ namespace, name }: RequestInfo): Slot {
    const known = this.#slots.get(`${namespace}/${name}`);
    if (known) return known;
    const lease = v.parse(Lease, { metadata: { namespace, name, uid: randomUUID() } });
    const slot = { lease, watchers: new Map<PassThrough, View>() };
    this.#slots.set(`${namespace}/${name}`, slot);
    this.#free(slot);
    return slot;
  }

  async #serve(request: ApiRequest): Promise<ApiResponse> {
    const { info, headers, signal } = request;
    const body = await readBody(request.body);
    const [slot, view] = [this.#slotOf(info), viewFor(request)];
    switch (request.upgrade ? 'upgrade' : info.verb) {
      case 'get':
        return answer(view(slot.lease));
      case 'list': {
        const metadata = { resourceVersion: slot.lease.metadata.resourceVersion };
        return answer({ ...LEASE_TYPE, kind: 'LeaseList', metadata, items: [view(slot.lease)] });
      }
      case 'watch': {
        const watcher = new PassThrough().on('close', () => slot.watchers.delete(watcher));
        slot.watchers.set(watcher, view);
        onAbort(signal, () => watcher.destroy());
        watcher.write(event('ADDED', view(slot.lease)));
        return { status: 200, headers: JSON_HEADERS, body: watcher };
      }
      case 'update':
        return this.#write(slot, decodeLease(body, mediaType(headers)));
      case 'patch':
        return this.#write(slot, patched(slot.lease, body, mediaType(headers)));
      case 'delete':
        this.#free(slot);
        return answer({ apiVersion: 'v1', kind: 'Status', status: 'Success' });
      default:
        return statusResponse(
          405,
          'under --deployment this Lease is kept by the proxy, which cannot answer that call.',
        );
    }
  }

  #write(slot: Slot, lease: Lease | undefined): ApiResponse {
    if (!lease) return statusResponse(422, 'the body does not give a valid Lease.');
    const { resourceVersion } = lease.metadata;
    if (resourceVersion && resourceVersion !== slot.lease.metadata.resourceVersion)
      return statusResponse(409, 'the Lease has been modified. Read it again, and retry.');
    this.#store(slot, lease);
    return answer(slot.lease);
  }
}
