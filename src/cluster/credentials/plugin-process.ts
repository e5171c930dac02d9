import type { ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import { onAbort } from '../../base/abort.js';
import { attempt } from '../../base/attempt.js';
import { abortedError } from '../../base/errors.js';
import { MIB } from '../../base/files/text.js';
import { startWatchdog, type Watchdog } from '../../base/processes/watchdog.js';

const MAX_OUTPUT_BYTES = MIB;
const MAX_LINE_LENGTH = 1000;
const LINES_QUOTED = 5;
/** Long enough for a login in the browser. A plugin that can prompt gets as long as the user needs. */
const UNATTENDED_MINUTES = 5;
/** A browser that the plugin has started can hold its pipes open long after it has gone. */
const PIPE_GRACE_MS = 200;

export interface PluginCall {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  /**
   * `prompt` has our stdin and stderr. `terminal` has neither but may open /dev/tty, as pinentry does.
   * `none` is cut off from the terminal and its Ctrl-C.
   */
  readonly access: 'prompt' | 'terminal' | 'none';
  /** Gets each line of stderr before it is cut short, since a part of a secret would not be recognised. */
  readonly redact: (line: string) => string;
  readonly onStderrLine: (line: string) => void;
  readonly signal: AbortSignal;
}

export interface PluginOutcome {
  readonly stdout: string;
  readonly stderrTail: string;
  /** Completes "the plugin ...". Nothing after success. */
  readonly failure: string | undefined;
}

function kill(child: ChildProcess, wholeGroup: boolean): void {
  if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
  // macOS refuses when the group's last process has just ended.
  if (wholeGroup && attempt(() => process.kill(-child.pid!, 'SIGKILL'))) return;
  // A prompt gets the chance to turn the terminal's echo back on.
  child.kill('SIGTERM');
  setTimeout(() => child.kill('SIGKILL'), 1000).unref();
}

function ended(child: ChildProcess): Promise<void> {
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', () => resolve());
    // The immediate lets output be read first that arrived while we were busy.
    child.on('exit', () => setTimeout(() => setImmediate(resolve), PIPE_GRACE_MS).unref());
  });
}

function exitFailure({ exitCode, signalCode }: ChildProcess): string | undefined {
  if (signalCode) return `was ended by ${signalCode}`;
  return exitCode === 0 ? undefined : `failed with exit status ${exitCode}`;
}

async function runGuarded(call: PluginCall, watchdog: Watchdog): Promise<PluginOutcome> {
  const { access, signal } = call;
  const detached = access === 'none';
  const { child, release } = watchdog.spawn(call.command, call.args, {
    env: call.env,
    detached,
    stdio: access === 'prompt' ? ['inherit', 'pipe', 'inherit'] : ['ignore', 'pipe', 'pipe'],
  });

  let stoppedFor: string | undefined;
  const stop = (reason: string) => {
    stoppedFor ??= reason;
    kill(child, detached);
  };
  const output: Buffer[] = [];
  let size = 0;
  child.stdout?.on('data', (chunk: Buffer) => {
    if ((size += chunk.length) <= MAX_OUTPUT_BYTES) output.push(chunk);
    else stop(`printed more than ${MAX_OUTPUT_BYTES / MIB} MiB`);
  });
  let tail: string[] = [];
  if (child.stderr) {
    createInterface(child.stderr).on('line', (whole) => {
      const line = call.redact(whole).slice(0, MAX_LINE_LENGTH);
      if (!line) return;
      tail = [...tail, line].slice(-LINES_QUOTED);
      call.onStderrLine(line);
    });
  }
  const giveUp = () => stop(`did not finish within ${UNATTENDED_MINUTES} minutes`);
  const timer = access === 'prompt' ? undefined : setTimeout(giveUp, UNATTENDED_MINUTES * 60_000);
  const stopListening = onAbort(signal, () => stop('was stopped'));

  try {
    await ended(child);
  } finally {
    clearTimeout(timer);
    stopListening();
    child.stdout?.destroy();
    child.stderr?.destroy();
    release();
  }
  if (signal.aborted) throw abortedError(signal);
  return {
    stdout: Buffer.concat(output).toString(),
    stderrTail: tail.join(' '),
    failure: stoppedFor ?? exitFailure(child),
  };
}

/** Rejects with the system's error if the plugin cannot be started. */
export async function runPlugin(call: PluginCall): Promise<PluginOutcome> {
  if (call.signal.aborted) throw abortedError(call.signal);
  const watchdog = startWatchdog();
  return runGuarded(call, watchdog).finally(() => watchdog.close());
}
