import { setTimeout as sleep } from 'node:timers/promises';
import { silentLogger } from '../../src/base/logger.js';
import { startWatchdog } from '../../src/base/processes/watchdog.js';
import { findBinaries } from '../../src/sandbox/binaries/binaries.js';
import type { OpenSandbox } from '../../src/sandbox/open.js';
import { jsonClient } from '../support/sandbox.js';

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

export const THING = { apiVersion: 'example.com/v1', kind: 'Thing' };

/** Installs them on a machine that lacks them. */
export async function realBinaries() {
  const watchdog = startWatchdog();
  const search = { env: process.env, logger: silentLogger, signal: undefined, watchdog };
  return findBinaries(search).finally(() => watchdog.close());
}

/** For what gives no event. */
export async function untilTrue(holds: () => boolean): Promise<void> {
  for (const deadline = Date.now() + 60_000; !holds(); await sleep(50))
    if (Date.now() > deadline) throw new Error(`never true: ${String(holds)}`);
}

/** A client for one cluster of a sandbox, through its front. */
export function clientOf({ clusters, ca, token }: OpenSandbox, id = 'c-m-sandbox', pollMs = 100) {
  const client = jsonClient({ url: clusters.find(({ context }) => context === id)!.server, ca, token });

  /** Gives the object, or the list, once it `matches`. One that does not exist is `undefined`. */
  async function until(path: string, matches: (object: any) => unknown, limitMs = 90_000): Promise<any> {
    const deadline = Date.now() + limitMs;
    for (;;) {
      const { status, body } = await client.get(path);
      if ((status === 200 || status === 404) && matches(status === 200 ? body : undefined)) return body;
      if (Date.now() > deadline)
        throw new Error(`${path} never got there; last seen: ${JSON.stringify(body)}`);
      await sleep(pollMs);
    }
  }

  async function make(collection: string, object: object): Promise<any> {
    const { status, body } = await client.create(collection, object);
    if (status !== 201) throw new Error(`cannot create in ${collection}: ${body.message}`);
    return body;
  }

  const untilGone = (path: string) => until(path, (object) => !object);

  /** Adds the kind `THING`, and gives its collection once that is served. */
  async function defineThings(): Promise<string> {
    const schema = { openAPIV3Schema: { type: 'object' } };
    await make('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: 'things.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { plural: 'things', kind: 'Thing' },
        versions: [{ name: 'v1', served: true, storage: true, schema }],
      },
    });
    const things = '/apis/example.com/v1/namespaces/default/things';
    await until(things, (list) => list);
    return things;
  }

  /** Makes an owner and a child, deletes the owner, and resolves when the child has been collected. */
  async function deleteOwnerOfChild(collection: string, type = {}): Promise<void> {
    const { apiVersion, kind, metadata } = await make(collection, { ...type, metadata: { name: 'owner' } });
    const ownerReferences = [{ apiVersion, kind, name: 'owner', uid: metadata.uid }];
    await make(CONFIG_MAPS, { metadata: { name: 'child', ownerReferences } });
    await client.delete(`${collection}/owner`);
    await untilGone(`${CONFIG_MAPS}/child`);
  }

  return { ...client, until, make, untilGone, defineThings, deleteOwnerOfChild };
}
