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

const REPORT = join(
  tempFolder({
    'report.lua': `function done(summary, latency)
      local errors = summary.errors
      print(summary.requests, summary.bytes, summary.duration, latency:percentile(50), latency:percentile(99),
        errors.connect + errors.read + errors.write + errors.status)
    end`,
  }),
  'report.lua',
);

async function wrk({ url, token }: Endpoint, path: string, connections: number, seconds: number) {
  const login = token ? ['-H', `Authorization: Bearer ${token}`] : [];
  const text = await output('wrk', [
    '-t1',
    '--timeout=30s',
    `-c${connections}`,
    `-d${seconds}s`,
    '-s',
    REPORT,
    ...login,
    url + path,
  ]);
  const [requests, bytes, microseconds, p50, p99, errors] = text
    .trim()
    .split('\n')
    .at(-1)!
    .split('\t')
    .map(Number);
  if (errors !== 0) throw new Error(`${errors} calls to ${url} failed:\n${text}`);
  return {
    perSecond: (requests! / microseconds!) * 1e6,
    megabytes: bytes! / microseconds!,
    p50: p50!,
    p99: p99!,
  };
}

/** The same number of calls at a time, but on one connection. */
async function h2load({ url, token }: Endpoint, path: string, streams: number, seconds: number) {
  const log = join(tempFolder(), 'calls');
  const login = ['-H', `Authorization: Bearer ${token}`];
  const text = await output('h2load', [
    `-m${streams}`,
    `-D${seconds}`,
    `--log-file=${log}`,
    ...login,
    url + path,
  ]);
  if (!/ 0 failed, 0 errored[^]* 0 4xx, 0 5xx/.test(text))
    throw new Error(`calls to ${url} failed:\n${text}`);
  const lines = readFileSync(log, 'utf8').trim().split('\n');
  const microseconds = lines.map((line) => Number(line.split('\t')[2]));
  rmSync(log);
  return {
    perSecond: lines.length / seconds,
    megabytes: Number(/traffic: \S+ \((\d+)\)/.exec(text)![1]) / seconds / 1e6,
    p50: percentile(microseconds, 0.5),
    p99: percentile(microseconds, 0.99),
  };
}

/** Keeps `width` calls under way for `seconds`. */
export const load = (endpoint: Endpoint, path: string, width: number, seconds: number) =>
  (endpoint.http2 ? h2load : wrk)(endpoint, path, width, seconds);
