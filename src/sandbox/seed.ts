import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import { writeFileAtomically } from '../base/files/atomic.js';
import { ignore } from '../base/ignore.js';
import { cacheHome } from '../base/processes/own-folders.js';
import { etcdPrefixOf } from './etcd.js';
import type { Store } from './store.js';

/** What tells one cluster or one start from another. The API server makes these without delay. */
const NOT_SHARED = /^\/(namespaces|configmaps|leases|events|masterleases|peerserverleases)\//;

const Entries = v.array(v.object({ key: v.string(), value: v.pipe(v.string(), v.base64()) }));
const SeedFile = v.pipe(v.string(), v.parseJson(), Entries, v.minLength(1));

/**
 * The objects that every new cluster has: roles, priority classes, the Service `kubernetes`. An API server
 * sleeps for a second before it makes them. So the first start of a release keeps them in the cache, and later
 * clusters begin with them in etcd.
 */
export interface Seed {
  /** Fills an empty cluster if it can, and says what the cluster then holds. */
  plant(id: string): Promise<'nothing' | 'all' | 'older data'>;
  /** Takes the seed from a cluster that began with nothing, before anyone else writes to it. */
  gather(id: string): Promise<void>;
}

export async function openSeed(store: Store, version: string | undefined): Promise<Seed> {
  const path = version && join(cacheHome(), 'seeds', `kubernetes-${version}.json`);
  const saved = v.safeParse(SeedFile, path && (await readFile(path, 'utf8').catch(ignore)));
  const entries = saved.success ? saved.output : [];
  return {
    async plant(id) {
      const prefix = etcdPrefixOf(id);
      const wanted = entries.map(({ key, value }) => ({ key: prefix + key, value }));
      const present = new Set((await store.list(prefix, { withValues: false })).map(({ key }) => key));
      if (present.size > 0)
        return saved.success && wanted.every(({ key }) => present.has(key)) ? 'all' : 'older data';
      await store.putAll(wanted);
      return saved.success ? 'all' : 'nothing';
    },
    async gather(id) {
      const prefix = etcdPrefixOf(id);
      const shared = (await store.list(prefix, { withValues: true }))
        .map(({ key, value }) => ({ key: key.slice(prefix.length), value }))
        .filter(({ key }) => !NOT_SHARED.test(key));
      // Without a cache, the next start is only slower.
      if (path) await writeFileAtomically(path, JSON.stringify(shared)).catch(ignore);
    },
  };
}
