import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const ANSWER_LIMIT_MS = 60_000;

/** Asks a program, and gives for example `1.34.3`. One that cannot say fails later, in its own words. */
export async function versionOf(program: string): Promise<string | undefined> {
  // etcd refuses to run on a processor that it is not tested on, unless this names it.
  const env = { ...process.env, ETCD_UNSUPPORTED_ARCH: process.arch };
  const asking = promisify(execFile)(program, ['--version'], { env, timeout: ANSWER_LIMIT_MS });
  return /\d+\.\d+\.\d+/.exec((await asking.catch(() => undefined))?.stdout ?? '')?.[0];
}

export const minorOf = (version: string): string => version.split('.', 2).join('.');

export const isOlder = (version: string, than: string): boolean =>
  version.localeCompare(than, 'en', { numeric: true }) < 0;

/** `wanted` is a minor or a full version. */
export const isRelease = (version: string | undefined, wanted: string): boolean =>
  `${version}.`.startsWith(`${wanted}.`);
