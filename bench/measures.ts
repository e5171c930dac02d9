import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePort } from '../src/sandbox/loopback.js';
import { tempFolder } from '../test/support/cleanup.js';
import type { Contender } from './contenders.js';
import { type Front, LARGE, SMALL, WATCH } from './front.js';
import { type Endpoint, firstAnswer, open } from './programs.js';

export type Figures = Record<string, number>;

const output = async (command: string, args: string[]) => (await promisify(execFile)(command, args)).stdout;

export const percentile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * share)]!;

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

/** In microseconds, with nothing else going on. */
export async function latencies(front: Front, endpoint: Endpoint): Promise<Figures> {
  const call = await wrk(endpoint, SMALL, 1, 1);
  const watch = await open(endpoint, WATCH);
  await once(watch, 'data');
  const events: number[] = [];
  while (events.length < 3000) {
    const sent = performance.now();
    front.sendEvent();
    await once(watch, 'data');
    events.push((performance.now() - sent) * 1000);
  }
  watch.destroy();
  return {
    callP50: call.p50,
    callP99: call.p99,
    eventP50: percentile(events, 0.5),
    eventP99: percentile(events, 0.99),
  };
}

async function memoryWithWatches(front: Front, endpoint: Endpoint, pid: number): Promise<Figures> {
  const started = performance.now();
  const watches = await Promise.all(Array.from({ length: 1000 }, () => open(endpoint, WATCH)));
  const opening = performance.now() - started;
  await Promise.all(watches.map((watch) => once(watch, 'data')));
  front.sendEvent();
  await setTimeout(1000);
  const memory = Number(await output('ps', ['-o', 'rss=', '-p', String(pid)])) / 1024;
  for (const watch of watches) watch.destroy();
  return { memory, opening };
}

async function throughput(front: Front, endpoint: Endpoint): Promise<Figures> {
  await wrk(endpoint, SMALL, 32, 3);
  const { perSecond: small } = await wrk(endpoint, SMALL, 32, 5);
  const waits = await latencies(front, endpoint);
  const { megabytes: large } = await wrk(endpoint, LARGE, 4, 3);
  return { small, large, ...waits };
}

/** Memory is read from a new process, so that it shows the watches and not the load before them. */
export async function measure(front: Front, contender: Contender): Promise<Figures> {
  async function inNewProcess(work: (endpoint: Endpoint, pid: number) => Promise<Figures>) {
    const port = await freePort();
    const started = performance.now();
    const program = contender(front, port);
    const endpoint = await firstAnswer(() => program.endpoint());
    return {
      start: performance.now() - started,
      ...(await work(endpoint, program.pid).finally(program.stop)),
    };
  }
  return {
    ...(await inNewProcess((endpoint) => throughput(front, endpoint))),
    ...(await inNewProcess((endpoint, pid) => memoryWithWatches(front, endpoint, pid))),
  };
}
