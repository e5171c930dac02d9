// What users wait for, in a small project and in a monorepo. `npm run bench:waits -- [PART...] [small|large] [ROUNDS]`.
// The parts are commands, library, go, node, python, java and rust. A language needs its toolchain, and is set beside
// air if that is on PATH. Go also needs make, kube-controller-manager, and ports 8081 and 9443.
import { endRun } from '../test/support/cleanup.js';
import { timeCommands, timeLibrary } from './waits/commands.js';
import { LANGUAGES, timeEditLoop } from './waits/languages.js';
import { Timings } from './waits/timings.js';

const FURTHER_FILES = { small: 0, large: 50_000 };
const PARTS: Record<string, (timings: Timings, files: number) => Promise<void>> = {
  commands: timeCommands,
  library: timeLibrary,
  ...Object.fromEntries(
    Object.entries(LANGUAGES).map(([name, language]) => [name, timeEditLoop.bind(undefined, language)]),
  ),
};

const words = process.argv.slice(2);
const rounds = Number(words.find((word) => /^\d+$/.test(word)) ?? 5);

function chosen<T>(table: Record<string, T>): [string, T][] {
  const named = Object.entries(table).filter(([name]) => words.includes(name));
  return named.length > 0 ? named : Object.entries(table);
}

// Pointed at a whole system bundle, it slows the boot of any Node program.
delete process.env.NODE_EXTRA_CA_CERTS;
// Python would compile its Kubernetes client at every start.
delete process.env.PYTHONDONTWRITEBYTECODE;
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void endRun());
try {
  for (const [part, time] of chosen(PARTS)) {
    for (const [size, files] of chosen(FURTHER_FILES)) {
      const timings = new Timings(rounds);
      await time(timings, files);
      timings.print(`${part}, ${size}`);
    }
  }
} finally {
  await endRun();
}
