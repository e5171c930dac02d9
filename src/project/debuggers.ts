import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { invalidOption, KdevproxyError } from '../base/errors.js';
import { type Command, type Environment, findProgram, requireProgram } from '../base/processes/programs.js';
import type { Debugger } from '../runner/plan.js';
import { ask, pythonHas } from './ask.js';

/** A paused program cannot act on SIGTERM, and Node does not even exit while a client is attached. */
export const PAUSED_GRACE_MS = 500;

const withFirstArgs = (command: Command, ...first: string[]): Command => ({
  ...command,
  args: [...first, ...command.args],
  graceMs: PAUSED_GRACE_MS,
});

/** `go install` puts Delve into a folder that many people leave out of PATH. */
async function findDelve(cwd: string, env: Environment): Promise<string> {
  const onPath = findProgram('dlv', env);
  if (onPath) return onPath;
  const [bin, path] =
    (await ask({ program: 'go', args: ['env', 'GOBIN', 'GOPATH'], cwd }, env))?.split('\n') ?? [];
  const hint = 'Install Delve: go install github.com/go-delve/delve/cmd/dlv@latest';
  return requireProgram('dlv', { PATH: bin || `${path}/bin` }, hint);
}

/** Delve acts on SIGTERM itself, also at a breakpoint, and kills the program. */
export const DELVE: Debugger = {
  name: 'Delve',
  usualPort: 2345,
  async wrap(command, address, env) {
    const flags = [
      '--headless',
      `--listen=${address}`,
      '--api-version=2',
      '--accept-multiclient',
      '--continue',
    ];
    return {
      ...command,
      program: await findDelve(command.cwd, env),
      args: ['exec', ...flags, command.program, '--', ...command.args],
    };
  },
};

/** The last place in a start script where Node's flags can go. */
const NODE_IN_SCRIPT = /^(.*(?:^|[\s;&])(?:node|tsx(?: watch)?))(?=\s)/s;

export const NODE_INSPECTOR: Debugger = {
  name: "Node's inspector",
  usualPort: 9229,
  wrap(command, address) {
    const flag = `--inspect=${address}`;
    if (command.program !== '/bin/sh') return withFirstArgs(command, flag);
    const paused = withFirstArgs(command);
    const script = command.args[1] ?? '';
    if (NODE_IN_SCRIPT.test(script))
      return { ...paused, args: command.args.with(1, script.replace(NODE_IN_SCRIPT, `$1 ${flag}`)) };
    // Second best: the first Node process takes the port, and that may be a launcher.
    const adaptEnv = (base: Environment) => ({
      ...(command.adaptEnv?.(base) ?? base),
      NODE_OPTIONS: `${base['NODE_OPTIONS'] ?? ''} ${flag}`.trim(),
    });
    return { ...paused, adaptEnv };
  },
};

export const DEBUGPY: Debugger = {
  name: 'debugpy',
  usualPort: 5678,
  async wrap(command, address, env) {
    if (await pythonHas('debugpy', command, env))
      return withFirstArgs(command, '-Xfrozen_modules=off', '-m', 'debugpy', '--listen', address);
    throw new KdevproxyError('COMMAND_NOT_FOUND', `${command.program} has no debugpy`, {
      hint: 'Install it there: pip install debugpy',
    });
  },
};

export const JDWP: Debugger = {
  name: 'JDWP',
  usualPort: 5005,
  wrap: (command, address) =>
    withFirstArgs(command, `-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=${address}`),
};

/** For a program that may have yet to be built, and so can only be judged at its start. */
const DELVE_IF_GO: Debugger = {
  ...DELVE,
  wrap(command, address, env) {
    const program = requireProgram(command.program, env);
    if (readFileSync(program).includes('\xFF Go buildinf:', 0, 'latin1'))
      return DELVE.wrap({ ...command, program }, address, env);
    throw noDebugger(`${command.program}, which is not a Go program`);
  },
};

export function debuggerOfProgram(program: string): Debugger {
  const name = basename(program);
  if (name === 'node') return NODE_INSPECTOR;
  if (/^python[\d.]*$/.test(name)) return DEBUGPY;
  return name === 'java' ? JDWP : DELVE_IF_GO;
}

export function noDebugger(what: string): KdevproxyError {
  return invalidOption(
    `--debug knows no debugger for ${what}`,
    'It serves Go, Node, Python and Java. Start another debugger yourself: kdevproxy run -- DEBUGGER PROGRAM.',
  );
}
