import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { ignore } from '../base/ignore.js';
import { poll } from '../base/waiting.js';
import type { KubeClient } from '../kube/client.js';
import { crdPath, CRDS } from '../kube/crd.js';
import type { RequestInfo } from '../kube/request-info.js';

/** The API server's 2 s, and what it cuts off a time that it stores. */
export const HOLD_MS = 3000;
const SPREAD_MS = 25;

const Crd = v.object({
  metadata: v.object({ resourceVersion: v.string() }),
  status: v.object({
    conditions: v.nullish(
      v.array(v.object({ type: v.string(), status: v.string(), lastTransitionTime: v.string() })),
      [],
    ),
  }),
});

const isEstablished = ({ type, status }: { type: string; status: string }) =>
  type === 'Established' && status === 'True';

async function backdate(client: KubeClient, name: string): Promise<void> {
  const read = async () => {
    const { conditions } = (await client.json('GET', crdPath(name), Crd)).status;
    return conditions.some(isEstablished) && conditions;
  };
  // A kind is served a moment before it is established.
  const conditions = (await poll(read, { pauseMs: 5, maxPauseMs: 200, timeoutMs: 1000 })) ?? [];
  const index = conditions.findIndex(isEstablished);
  const since = Date.parse(conditions[index]?.lastTransitionTime ?? '');
  if (!(Date.now() - since < HOLD_MS)) return;
  const path = `/status/conditions/${index}`;
  const body = [
    { op: 'test', path: `${path}/type`, value: 'Established' },
    { op: 'replace', path: `${path}/lastTransitionTime`, value: new Date(since - HOLD_MS).toISOString() },
  ];
  const patch = { body, contentType: 'application/json-patch+json' };
  const { metadata } = await client.json('PATCH', `${crdPath(name)}/status`, Crd, patch);
  // The part of the server that holds creates learns of the change from the server's cache, and tells nobody.
  await client.send('GET', `${crdPath(name)}?resourceVersion=${metadata.resourceVersion}`);
  await sleep(SPREAD_MS);
}

/**
 * An API server holds a create for 2 s if the kind's CRD is new, so that its peers can catch up. Ours has no
 * peers. This gives a step to take before each call, which makes such a CRD look older.
 */
export function skipHoldOfNewKinds(client: KubeClient): (call: RequestInfo) => Promise<void> | undefined {
  const seenTo = new Map<string, Promise<void>>();
  return ({ verb, group, resource }) => {
    if (CRDS.endsWith(`/${resource}`) && !['get', 'list', 'watch'].includes(verb)) seenTo.clear();
    else if (verb === 'create' && group.includes('.')) {
      const name = `${resource}.${group}`;
      // A built-in kind has no CRD. After any other failure the create is only slower.
      if (!seenTo.has(name)) seenTo.set(name, backdate(client, name).catch(ignore));
      return seenTo.get(name);
    }
    return undefined;
  };
}
