import { once } from 'node:events';
import { finished } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { freePort } from '../src/base/loopback.js';
import type { Contender } from './contenders.js';
import { type Front, LARGE, SMALL, WATCH } from './front.js';
import { microsecondsOfCalls, orderIn, output, percentile, rate } from './load.js';
import { clientOf, type Endpoint, firstAnswer } from './programs.js';
import { startSlowLink } from './slow-link.js';

export type Figures = Record<string, number>;

const SMALL_CALLS = { path: SMALL, width: 32, ms: 600 };
const LARGE_LISTS = { path: LARGE, width: 4, ms: 600 };
const RATES = [
  { figure: 'small', load: SMALL_CALLS, unit: 'calls' },
  { figure: 'large', load: LARGE_LISTS, unit: 'megabytes' },
] as const;
/** kdevproxy is slower until V8 has optimised it. */
const WARM_UP_MS = 3000;

/** In microseconds, with nothing else going on. */
export async function latencies(front: Front, endpoint: Endpoint): Promise<Figures> {
  const calls = await microsecondsOfCalls(endpoint, { path: SMALL, width: 1, ms: 1000 });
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
    callP50: percentile(calls, 0.5),
    callP99: percentile(calls, 0.99),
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

/** The link is fast, so that a window that is too small shows. */
async function far(endpoint: Endpoint, countConnections: () => number): Promise<Figures> {
  const { client, opening: farOpening } = await openWatches(endpoint, 100);
  const [farConnections, started] = [countConnections(), performance.now()];
  await finished((await client.open(LARGE)).resume());
  const farList = performance.now() - started;
  client.close();
  return { farOpening, farConnections, farList };
}

async function start(front: Front, contender: Contender) {
  const [port, started] = [await freePort(), performance.now()];
  const program = contender(front, port);
  const endpoint = await firstAnswer(() => program.endpoint());
  return { ...program, endpoint, startMs: performance.now() - started };
}

/** Each figure is from a new process, so that memory shows the watches and not a load before them. */
export async function measureNew(front: Front, contender: Contender): Promise<Figures> {
  const link = await startSlowLink({ port: front.port, roundTripMs: 60, megabits: 1000 });
  const farFigures = await start(front.at(link.port), contender)
    .then(({ endpoint, stop }) => far(endpoint, () => link.takeCounts().connections).finally(stop))
    .finally(() => link.close());

  const { endpoint, pid, startMs, stop } = await start(front, contender);
  return { ...farFigures, start: startMs, ...(await memoryWithWatches(front, endpoint, pid).finally(stop)) };
}

/** A shared machine's speed changes from second to second, and only short turns spread that evenly over all. */
export async function measureInTurns(
  front: Front,
  contenders: Contender[],
  turns: number,
): Promise<Figures[]> {
  const running = [];
  for (const contender of contenders) {
    const program = await start(front, contender);
    await rate(program.endpoint, { ...SMALL_CALLS, ms: WARM_UP_MS });
    running.push({
      ...program,
      figures: { small: 0, large: 0, ...(await latencies(front, program.endpoint)) },
    });
  }
  for (const { figure, load, unit } of RATES)
    for (let turn = 0; turn < turns; turn++)
      for (const { endpoint, figures } of orderIn(turn, running))
        figures[figure] += (await rate(endpoint, load))[unit] / turns;
  await Promise.all(running.map(({ stop }) => stop()));
  return running.map(({ figures }) => figures);
}
