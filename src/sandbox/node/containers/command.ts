import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, readSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { isAbsolute, join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { promisify } from 'node:util';
import { attempt } from '../../../base/attempt.js';
import { ignore } from '../../../base/ignore.js';
import { type Group, startGroup } from '../../../base/processes/group.js';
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

/** Node gives a child sockets, and on Linux `/dev/stdout`, where many containers log, cannot be opened then. */
async function outputPipes(host: Host): Promise<{ ours: Readable; theirs: number }[]> {
  const spare = sparePipes.get(host) ?? [];
  sparePipes.set(host, spare);
  if (spare.length === 0) {
    const made = Array.from({ length: 2 * PAIRS_AT_ONCE }, () => join(host.folder, randomUUID()));
    await promisify(execFile)('mkfifo', made, { env: { PATH: `/usr/bin:/bin:${process.env['PATH']}` } });
    spare.push(...made);
  }
  return spare.splice(0, 2).map((path) => {
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const theirs = openSync(path, constants.O_WRONLY);
    rmSync(path);
    return { ours: new Socket({ fd, readable: true, writable: false }), theirs };
  });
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
  const [outputs, theirs] = [pipes.map(({ ours }) => ours), pipes.map((pipe) => pipe.theirs)];
  const drained = Promise.allSettled(outputs.map((output) => finished(output)));
  const group = await startGroup(
    { program, args: rest, cwd: rules.folder },
    { env, stdio: ['pipe', ...theirs], graceMs, watchdog },
  ).finally(() => theirs.forEach((descriptor) => closeSync(descriptor)));
  const stdin = group.process.stdin!.on('error', ignore);
  const hangUp = () => [stdin, ...outputs].forEach((stream) => stream.destroy());
  return { ...group, stdin, stdout: outputs[0]!, stderr: outputs[1]!, drained, hangUp };
}
