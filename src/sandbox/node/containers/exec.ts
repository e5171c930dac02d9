import { PassThrough, type Readable, type Writable } from 'node:stream';
import * as v from 'valibot';
import { onAbort } from '../../../base/abort.js';
import { type CheckedExecRule, type ExecCall, MAX_EXIT_CODE } from '../rules/rules.js';
import type { RunningCommand } from './command.js';

const Output = v.optional(v.union([v.string(), v.instance(Uint8Array)]));
const ExitCode = v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(MAX_EXIT_CODE));
const Result = v.strictObject({ stdout: Output, stderr: Output, exitCode: v.optional(ExitCode) });

export interface Stdio {
  readonly stdin: Readable;
  readonly stdout: Writable;
  readonly stderr: Writable;
}

/** Talks to a caller until `signal` aborts, and gives the exit code. It leaves the streams open. */
export type Conversation = (stdio: Stdio, signal: AbortSignal) => Promise<number>;

export const nowhere = (): Writable => new PassThrough().resume();

async function passThrough(command: RunningCommand, stdio: Stdio, signal: AbortSignal): Promise<number> {
  for (const name of ['stdout', 'stderr'] as const) command[name].pipe(stdio[name], { end: false });
  stdio.stdin.pipe(command.stdin);
  const stopListening = onAbort(signal, () => {
    command.kill();
    command.hangUp();
  });
  const [{ status }] = await Promise.all([command.gone, command.drained]);
  stopListening();
  return status;
}

/** Gives a rule's answer, and then its exit code. `start` starts a command for the container. */
export async function answer(
  rule: CheckedExecRule,
  call: Omit<ExecCall, 'stdin'>,
  stdio: Stdio,
  start: (run: string) => Promise<RunningCommand>,
): Promise<number> {
  const { run, name } = rule;
  const fixed = { stdout: rule.stdout, stderr: rule.stderr, exitCode: rule.exitCode };
  if (typeof run === 'string') return passThrough(await start(run), stdio, call.signal);
  const given = run ? await run({ ...call, stdin: stdio.stdin }) : fixed;
  const result = v.safeParse(Result, typeof given === 'string' ? { stdout: given } : (given ?? {}));
  if (!result.success)
    throw new Error(`the function of ${name} must give text or { stdout, stderr, exitCode }`);
  const { stdout, stderr, exitCode = 0 } = result.output;
  if (stdout) stdio.stdout.write(stdout);
  if (stderr) stdio.stderr.write(stderr);
  return exitCode;
}
