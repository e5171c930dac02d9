import * as v from 'valibot';
import { ignore } from '../base/ignore.js';
import type { Logger } from '../base/logger.js';
import { poll } from '../base/waiting.js';
import type { Store } from './store.js';

const LOOK_EVERY_MS = 2000;

const Status = v.object({ header: v.object({ revision: v.string() }) });
const Alarms = v.object({ alarms: v.optional(v.array(v.looseObject({ alarm: v.string() })), []) });

/**
 * Drops the earlier versions of all objects. An API server does so every five minutes, which a state folder that
 * sees only short runs would never reach.
 */
export async function compact(store: Store): Promise<void> {
  const { header } = await store.call('maintenance/status', {}, Status);
  // It refuses if nothing was written since the last time.
  await store.call('kv/compaction', { revision: header.revision, physical: true }, v.unknown()).catch(ignore);
}

/** Once its file has reached the quota, etcd refuses every write, also after a restart, until it is told otherwise. */
export async function liftQuotaAlarm(store: Store, logger: Logger): Promise<void> {
  const { alarms } = await store.call('maintenance/alarm', { action: 'GET' }, Alarms);
  const full = alarms.find(({ alarm }) => alarm === 'NOSPACE');
  if (!full) return;
  await compact(store);
  await store.call('maintenance/defragment', {}, v.unknown());
  await store.call('maintenance/alarm', { ...full, action: 'DEACTIVATE' }, v.unknown());
  logger.warn(
    "the sandbox's etcd was full and refused writes, so the earlier versions of all objects were dropped. " +
      'If that happens again at once, delete objects: all clusters together can store 2 GB.',
  );
}

export function watchQuota(store: Store, logger: Logger, signal: AbortSignal): void {
  const look = () => liftQuotaAlarm(store, logger).catch(ignore);
  poll(look, { pauseMs: LOOK_EVERY_MS, signal }).catch(ignore);
}
