import { closeSync, openSync, readSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { attempt } from '../../../base/attempt.js';
import { ignore } from '../../../base/ignore.js';
import { type Group, startGroup } from '../../../base/processes/group.js';
import { type Channel, makePipes, openPipe } from '../../../base/processes/pipes.js';
import type { Environment } from '../../../base/processes/programs.js';
import type { Host } from './host.js';

const PAIRS_AT_ONCE = 16;

export interface Invocation {
  /** From a rule. Nothing else is ever given to the shell to read. */
  readonly run: string;
  readonly args: readonly string[];
  readonly graceMs: number;
}

/** A rule's command that has started. */
export interface RunningCommand extends Pick<Group, 'gone' | 'stop' | 'kill'> {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Resolves when all its output has been read. */
  readonly drained: Promise<unknown>;
  /** Lets go of its streams, which a daemon that it left behind may hold open. */
  readonly hangUp: () => void;
}

function isScript(path: string): boolean {
  const [file, start] = [openSync(path, 'r'), Buffer.alloc(2)];
  try {
    readSync(file, start);
    return start.toString() === '#!';
  } finally {
    closeSync(file);
  }
}

/** Who names just their script expects it to get the arguments. `cat` or `/bin/sh` must not get them unasked. */
function withArguments(run: string): string {
  const word = run.trim();
  const isOwnProgram =
    /^[\w@+.-]*\/[\w@+./-]+$/.test(word) && (!isAbsolute(word) || attempt(() => isScript(word)));
  return isOwnProgram ? `exec ${word} "$@"` : run;
}

/** Made many at a time, because starting `mkfifo` costs as much as starting the command. */
const sparePipes = new WeakMap<Host, string[]>();

async function outputPipes(host: Host): Promise<Channel[]> {
  const spare = sparePipes.get(host) ?? [];
  sparePipes.set(host, spare);
  if (spare.length === 0) spare.push(...(await makePipes(host.folder, 2 * PAIRS_AT_ONCE)));
  return spare.splice(0, 2).map(openPipe);
}

/** `wrapper` goes before the shell. */
export async function startCommand(
  { run, args, graceMs }: Invocation,
  wrapper: readonly string[],
  env: Environment,
  host: Host,
): Promise<RunningCommand> {
  const { rules, watchdog } = host;
  const [program = '', ...rest] = [...wrapper, '/bin/sh', '-c', withArguments(run), 'sh', ...args];
  const pipes = await outputPipes(host);
  const [outputs, theirs] = [pipes.map(({ output }) => output), pipes.map(({ fd }) => fd)];
  const drained = Promise.allSettled(outputs.map((output) => finished(output)));
  const group = await startGroup(
    { program, args: rest, cwd: rules.folder },
    { env, stdio: ['pipe', ...theirs], graceMs, watchdog },
  ).finally(() => theirs.forEach((descriptor) => closeSync(descriptor)));
  const stdin = group.process.stdin!.on('error', ignore);
  const hangUp = () => [stdin, ...outputs].forEach((stream) => stream.destroy());
  return { ...group, stdin, stdout: outputs[0]!, stderr: outputs[1]!, drained, hangUp };
}
