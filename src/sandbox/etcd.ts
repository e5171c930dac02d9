import { join } from 'node:path';
import * as v from 'valibot';
import { isOlder, isRelease } from './binaries/version.js';
import { type Program, type ProgramOptions, startProgram, untilReady } from './program.js';
import type { Store } from './store.js';

// Unix sockets in the sandbox's private folder: etcd has no login, and they need no free port.
// etcd 3.4 wants their names in the form host:port, and relative names escape the limit on a socket's path.
const CLIENT_SOCKET = 'etcd:2379';
const PEER_URL = 'unix://etcd:2380';

/** For programs that run in the same folder. */
export const ETCD_URL = `unix://${CLIENT_SOCKET}`;

export const etcdSocketIn = (folder: string): string => join(folder, CLIENT_SOCKET);

/** Sets a cluster's data apart in the etcd that all share. A state folder depends on it. */
export const etcdPrefixOf = (id: string): string => `/clusters/${id}`;

export function startEtcd(path: string, stateFolder: string | undefined, options: ProgramOptions): Program {
  const args = [
    '--name=sandbox',
    `--data-dir=${join(stateFolder ?? '.', 'etcd')}`,
    `--listen-client-urls=${ETCD_URL}`,
    `--advertise-client-urls=${ETCD_URL}`,
    `--listen-peer-urls=${PEER_URL}`,
    `--initial-advertise-peer-urls=${PEER_URL}`,
    `--initial-cluster=sandbox=${PEER_URL}`,
    // A single member has nobody to wait for before it elects itself.
    '--heartbeat-interval=10',
    '--election-timeout=50',
  ];
  // As variables, because a version that lacks one of these ignores it, while an unknown flag is fatal.
  const env = {
    ...options.env,
    ETCD_UNSAFE_NO_FSYNC: String(!stateFolder),
    ETCD_UNSUPPORTED_ARCH: process.arch,
  };
  return startProgram(path, args, { ...options, env });
}

/** An API server that finds no socket backs off for a whole second. */
export function untilEtcdListens(etcd: Program, store: Store, signal: AbortSignal): Promise<void> {
  return untilReady(
    etcd,
    () => store.call('maintenance/status', {}, v.unknown()).then(Boolean, () => false),
    signal,
  );
}

/**
 * For WatchList an API server asks etcd for progress reports. It does so from 1.31, and trusts the reports
 * of etcd 3.4.31, 3.5.13 and later. With anything older, even a plain watch without a resourceVersion fails.
 */
export function bearsWatchList(etcd = '0', kubernetes = '0'): boolean {
  return !isOlder(etcd, isRelease(etcd, '3.4') ? '3.4.31' : '3.5.13') && !isOlder(kubernetes, '1.31');
}
