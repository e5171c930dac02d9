import { execFile } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { tempFolder } from '../test/support/cleanup.js';
import type { Endpoint } from './programs.js';

export const output = async (command: string, args: string[]) =>
  (await promisify(execFile)(command, args)).stdout;

export const percentile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * share)]!;

export function spread(values: number[], digits: number): string {
  const [median, low, high] = [percentile(values, 0.5), Math.min(...values), Math.max(...values)].map(
    (value) => value.toFixed(digits),
  );
  return `${median} (${low} to ${high})`;
}

/** Every other turn goes backwards, so that no contender is always first. */
export const orderIn = <Item>(turn: number, items: Item[]) => (turn % 2 ? items.toReversed() : items);

export interface Load {
  readonly path: string;
  /** How many calls are under way: each on a connection of its own, or all on one of HTTP/2. */
  readonly width: number;
  readonly ms: number;
}

/** Not counted. The caller opens its connections in this time, and the proxy its own. */
const RUN_UP_MS = 600;

async function h2load({ url, token, http2 }: Endpoint, { path, width, ms }: Load, ...flags: string[]) {
  const text = await output('h2load', [
    ...(http2 ? [`-m${width}`] : ['--h1', `-c${width}`]),
    `--warm-up-time=${RUN_UP_MS}ms`,
    `--duration=${ms}ms`,
    ...(token ? ['-H', `Authorization: Bearer ${token}`] : []),
    ...flags,
    url + path,
  ]);
  if (!/ 0 failed, 0 errored[^]* 0 4xx, 0 5xx/.test(text))
    throw new Error(`calls to ${url} failed:\n${text}`);
  return text;
}

export async function rate(endpoint: Endpoint, load: Load) {
  const text = await h2load(endpoint, load);
  const perSecond = (count: RegExp) => (Number(count.exec(text)![1]) / load.ms) * 1000;
  return { calls: perSecond(/(\d+) succeeded/), megabytes: perSecond(/traffic: \S+ \((\d+)\)/) / 1e6 };
}

export async function microsecondsOfCalls(endpoint: Endpoint, load: Load): Promise<number[]> {
  const log = join(tempFolder(), 'calls');
  await h2load(endpoint, load, `--log-file=${log}`);
  const lines = readFileSync(log, 'utf8').trim().split('\n');
  rmSync(log);
  return lines.map((line) => Number(line.split('\t')[2]));
}
