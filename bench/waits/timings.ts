import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterRun } from '../../test/support/cleanup.js';
import { spread } from '../load.js';

export class Timings {
  readonly #times = new Map<string, number[]>();

  constructor(readonly rounds: number) {}

  add(title: string, ms: number): void {
    this.#times.set(title, [...(this.#times.get(title) ?? []), ms]);
  }

  async of<T>(title: string, work: () => Promise<T>): Promise<T> {
    const startedAt = performance.now();
    const result = await work();
    this.add(title, performance.now() - startedAt);
    return result;
  }

  print(heading: string): void {
    console.log(`${heading}: median (range) of ${this.rounds} rounds, in ms`);
    for (const [title, times] of this.#times) console.log(`  ${title}: ${spread(times, 0)}`);
  }
}

/** A command in a process group of its own, as a terminal would start it. */
export function launch(
  argv: readonly string[],
  cwd: string,
  variables: NodeJS.ProcessEnv = {},
  limitMs = 60_000,
) {
  const env = { ...process.env, ...variables };
  const child = spawn('sh', ['-c', 'exec "$@" 2>&1', 'sh', ...argv], { cwd, env, detached: true });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const closed = once(child, 'close').finally(() => clearTimeout(limit));
  function signal(name: NodeJS.Signals): void {
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, name);
  }
  function pressCtrlC() {
    signal('SIGINT');
    // air sometimes hangs after a Ctrl-C.
    setTimeout(signal, 3000, 'SIGKILL').unref();
    return closed;
  }
  const limit = setTimeout(pressCtrlC, limitMs);
  afterRun(pressCtrlC);

  const seen: string[] = [];
  async function reaches(isWanted: (line: string) => boolean): Promise<boolean> {
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      seen.push(line.value);
      if (isWanted(line.value)) return true;
    }
    return false;
  }

  /** Gives the time at which the text was printed or, with no text, at which the command ended well. */
  async function until(text?: string): Promise<number> {
    const isPrinted = await reaches((line) => !!text && line.includes(text));
    if (text ? isPrinted : (await closed)[0] === 0) return performance.now();
    throw new Error(`${argv.join(' ')} ended before ${text ?? 'its success'}:\n${seen.join('\n')}`);
  }
  return { until, pressCtrlC };
}

/** The rest of a monorepo: folders of ten files, of which one is a manifest. `source` gives a name and a text. */
export function addFiles(project: string, count: number, source: (index: number) => [string, string]): void {
  for (let index = 0; index < count; index++) {
    const folder = join(project, `libs/team${index % 50}/part${index % 5000}`);
    const manifest = `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: part${index}\n`;
    const [name, text] = index < 5000 ? ['settings.yaml', manifest] : source(index);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}
