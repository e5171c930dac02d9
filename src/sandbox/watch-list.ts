import type { Binaries } from './binaries/binaries.js';
import { isOlder, isRelease, versionOf } from './binaries/version.js';

/**
 * For WatchList an API server asks etcd for progress reports. It does so from 1.31, and trusts the reports
 * of etcd 3.4.31, 3.5.13 and later. With anything older, even a plain watch without a resourceVersion fails.
 */
export async function bearsWatchList(binaries: Binaries): Promise<boolean> {
  const etcd = (await versionOf(binaries.etcd)) ?? '0';
  if (isOlder(etcd, isRelease(etcd, '3.4') ? '3.4.31' : '3.5.13')) return false;
  return !isOlder((await versionOf(binaries.apiServer)) ?? '0', '1.31');
}
