import { once } from 'node:events';
import { finished } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { freePort } from '../src/sandbox/loopback.js';
import type { Contender } from './contenders.js';
import { type Front, LARGE, SMALL, WATCH } from './front.js';
import { load, output, percentile } from './load.js';
import { clientOf, type Endpoint, firstAnswer } from './programs.js';
import { startSlowLink } from './slow-link.js';

export type Figures = Record<string, number>;

/** In microseconds, with nothing else going on. */
export async function latencies(front: Front, endpoint: Endpoint): Promise<Figures> {
  const call = await load(endpoint, SMALL, 1, 1);
  const client = clientOf(endpoint);
  const watch = await client.open(WATCH);
  const signal = AbortSignal.timeout(120_000);
  await once(watch, 'data', { signal });
  const events: number[] = [];
  while (events.length < 3000) {
    const sent = performance.now();
    front.sendEvent();
    await once(watch, 'data', { signal });
    events.push((performance.now() - sent) * 1000);
  }
  client.close();
  return {
    callP50: call.p50,
    callP99: call.p99,
    eventP50: percentile(events, 0.5),
    eventP99: percentile(events, 0.99),
  };
}

async function openWatches(endpoint: Endpoint, count: number) {
  const [client, started] = [clientOf(endpoint), performance.now()];
  const watches = await Promise.all(Array.from({ length: count }, () => client.open(WATCH)));
  return { client, watches, opening: performance.now() - started };
}

async function memoryWithWatches(front: Front, endpoint: Endpoint, pid: number): Promise<Figures> {
  const { client, watches, opening } = await openWatches(endpoint, 1000);
  await Promise.all(watches.map((watch) => once(watch, 'data')));
  front.sendEvent();
  await setTimeout(1000);
  const memory = Number(await output('ps', ['-o', 'rss=', '-p', String(pid)])) / 1024;
  client.close();
  return { memory, opening };
}

async function throughput(front: Front, endpoint: Endpoint, isQuick: boolean): Promise<Figures> {
  const { megabytes: large } = await load(endpoint, LARGE, 4, isQuick ? 2 : 3);
  await load(endpoint, SMALL, 32, 3);
  const { perSecond: small } = await load(endpoint, SMALL, 32, isQuick ? 2 : 5);
  return { small, large, ...(await latencies(front, endpoint)) };
}

/** The link is fast, so that a window that is too small shows. */
async function far(endpoint: Endpoint, countConnections: () => number): Promise<Figures> {
  const { client, opening: farOpening } = await openWatches(endpoint, 100);
  const [farConnections, started] = [countConnections(), performance.now()];
  await finished((await client.open(LARGE)).resume());
  const farList = performance.now() - started;
  client.close();
  return { farOpening, farConnections, farList };
}

/** Memory is read from a new process, so that it shows the watches and not the load before them. */
export async function measure(front: Front, contender: Contender, isQuick: boolean): Promise<Figures> {
  async function inNewProcess(server: Front, work: (endpoint: Endpoint, pid: number) => Promise<Figures>) {
    const port = await freePort();
    const started = performance.now();
    const program = contender(server, port);
    const endpoint = await firstAnswer(() => program.endpoint());
    return {
      start: performance.now() - started,
      ...(await work(endpoint, program.pid).finally(program.stop)),
    };
  }
  const link = await startSlowLink({ port: front.port, roundTripMs: 60, megabits: 1000 });
  const countConnections = () => link.takeCounts().connections;
  return {
    ...(await inNewProcess(front.at(link.port), (endpoint) => far(endpoint, countConnections)).finally(() =>
      link.close(),
    )),
    ...(await inNewProcess(front, (endpoint) => throughput(front, endpoint, isQuick))),
    ...(await inNewProcess(front, (endpoint, pid) => memoryWithWatches(front, endpoint, pid))),
  };
}
