// npm run bench -- [--quick] [--rounds N] [--turns N] [--only NAME]... [--http1]
// --quick takes a few minutes. With --http1 the far end offers no HTTP/2.
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { formatTable } from '../src/cli/table.js';
import { endRun } from '../test/support/cleanup.js';
import { findProgram } from '../test/support/programs.js';
import { CONTENDERS, PEER } from './contenders.js';
import { startFront } from './front.js';
import { orderIn, spread } from './load.js';
import { type Figures, latencies, measureInTurns, measureNew } from './measures.js';

const ROWS = {
  small: '2 KB GETs, 32 at a time, per second',
  large: '20 MB lists, 4 at a time, MB/s',
  memory: 'Memory with 1,000 watches, MB',
  opening: 'Opening those watches, ms',
  farOpening: 'Opening 100 watches at 60 ms, ms',
  farConnections: 'Connections for those',
  farList: 'A 20 MB list at 60 ms and 1 Gbit/s, ms',
  start: 'Start to first answer, ms',
  callP50: 'Added to a call, p50, µs',
  callP99: 'Added to a call, p99, µs',
  eventP50: 'Added to a watch event, p50, µs',
  eventP99: 'Added to a watch event, p99, µs',
};

const { values: flags } = parseArgs({
  options: {
    quick: { type: 'boolean', default: false },
    rounds: { type: 'string' },
    turns: { type: 'string' },
    only: { type: 'string', multiple: true },
    http1: { type: 'boolean', default: false },
  },
});
const only = flags.only ?? (flags.quick ? ['serve', "run's path", "run's path, HTTP/2"] : undefined);
const names = Object.keys(CONTENDERS).filter((name) => name === PEER || (only?.includes(name) ?? true));

function print(rounds: Record<string, Figures>[]): void {
  const baselines = [PEER, 'serve'].filter((name) => names.includes(name));
  for (const [key, title] of Object.entries(ROWS)) {
    const figures = (name: string) => rounds.map((round) => round[name]![key]!);
    // Within one round, so that a slow minute of the machine hits both sides.
    const ratios = (name: string, baseline: string) =>
      rounds.map((round) => round[name]![key]! / round[baseline]![key]!);
    const rows = names.map((name) => [
      name,
      spread(figures(name), 0),
      ...baselines.map((baseline) => spread(ratios(name, baseline), 2)),
    ]);
    const heading = [title, 'median (range)', ...baselines.map((baseline) => `times ${baseline}`)];
    console.log(formatTable([heading, ...rows]));
  }
  console.log(`${rounds.length} rounds, ${cpus().length} x ${cpus()[0]?.model}, Node ${process.version}`);
}

if (only?.some((name) => !names.includes(name))) {
  console.error(`--only takes one of these: ${Object.keys(CONTENDERS).join('; ')}`);
  process.exit(2);
}

const missing = ['kubectl', 'nginx', 'h2load'].filter((name) => !findProgram(name));
if (missing.length > 0) {
  console.error(`Install ${missing.join(' and ')} first.`);
  process.exit(127);
}

// With this set, Node parses every certificate in it before it runs a line of ours.
delete process.env.NODE_EXTRA_CA_CERTS;

try {
  const front = await startFront({ http2: !flags.http1 });
  const rounds: Record<string, Figures>[] = [];
  while (rounds.length < Number(flags.rounds ?? (flags.quick ? 3 : 5))) {
    console.error(`round ${rounds.length + 1}`);
    const order = orderIn(rounds.length, names);
    const direct = await latencies(front, front);
    const contenders = order.map((name) => CONTENDERS[name]!);
    const busy = await measureInTurns(front, contenders, Number(flags.turns ?? (flags.quick ? 2 : 6)));
    const round: Record<string, Figures> = {};
    for (const [index, name] of order.entries()) {
      const figures = (round[name] = { ...busy[index], ...(await measureNew(front, contenders[index]!)) });
      for (const key of Object.keys(direct)) figures[key]! -= direct[key]!;
    }
    rounds.push(round);
  }
  print(rounds);
} finally {
  await endRun();
}
