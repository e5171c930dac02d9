import { setTimeout as sleep } from 'node:timers/promises';
import { silentLogger } from '../../src/base/logger.js';
import { startWatchdog } from '../../src/processes/watchdog.js';
import { findBinaries } from '../../src/sandbox/binaries/binaries.js';
import type { OpenSandbox } from '../../src/sandbox/open.js';
import { jsonClient } from '../support/sandbox.js';

/** Installs them on a machine that lacks them. */
export async function realBinaries() {
  const watchdog = startWatchdog();
  const search = { env: process.env, logger: silentLogger, signal: undefined, watchdog };
  return findBinaries(search).finally(() => watchdog.close());
}

/** A client for one cluster of a sandbox, through its front. */
export function clientOf({ clusters, ca, token }: OpenSandbox, id = 'c-m-sandbox') {
  const client = jsonClient({ url: clusters.find(({ context }) => context === id)!.server, ca, token });

  /** Gives the object, or the list, once it `matches`. One that does not exist is `undefined`. */
  async function until(path: string, matches: (object: any) => unknown, limitMs = 90_000): Promise<any> {
    const deadline = Date.now() + limitMs;
    for (;;) {
      const { status, body } = await client.get(path);
      if ((status === 200 || status === 404) && matches(status === 200 ? body : undefined)) return body;
      if (Date.now() > deadline)
        throw new Error(`${path} never got there; last seen: ${JSON.stringify(body)}`);
      await sleep(100);
    }
  }

  async function make(collection: string, object: object): Promise<any> {
    const { status, body } = await client.create(collection, object);
    if (status !== 201) throw new Error(`cannot create in ${collection}: ${body.message}`);
    return body;
  }

  return { ...client, until, make, untilGone: (path: string) => until(path, (object) => !object) };
}
