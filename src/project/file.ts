import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { invalidOption, KdevproxyError } from '../base/errors.js';
import {
  type Command,
  type Environment,
  findProgram,
  isExecutable,
  requireProgram,
} from '../base/processes/programs.js';
import { withoutHttpsProxy, withPythonProxyNames } from '../runner/environment/environment.js';
import type { Plan } from '../runner/plan.js';
import { IgnoreRules, type WatchRoot } from '../runner/watcher/ignore-rules.js';
import type { Circumstances } from './circumstances.js';
import { DEBUGPY, debuggerOfProgram, NODE_INSPECTOR } from './debuggers.js';
import { JAVASCRIPT, NODE_SOURCES, NODE_TESTS, nodeCommand, TYPESCRIPT } from './node.js';
import { PYTHON_SOURCES, pythonFileCommand, PythonStart } from './python/command.js';
import { shebangOf } from './sources.js';

const RUST_PROGRAM = /(^|\/)cargo$|(^|\/)target\/(.+\/)?(debug|release)\/[^/]+$/;
/** Also inside a shell script that is passed as one argument, or on a #! line. */
const PYTHON_PROGRAM =
  /(^|[\s/])(python[\d.]*|kopf|pytest|uvx?|poetry|pipenv|pdm|ansible(-\w+)?)(\s|$)|\.py(\s|$)/;
const LAUNCHER = /(^|\/)((ba|da|z)?sh|env|timeout|nice)$/;

/** A program that is started as it is. One that looks like Rust's or Python's gets what their clients need. */
function plainCommand([program = '', ...args]: readonly string[], env: Environment): Command {
  const command = { program, args, cwd: process.cwd() };
  if (RUST_PROGRAM.test(program)) return { ...command, adaptEnv: withoutHttpsProxy };
  const path = findProgram(program, env);
  const starters = [program, path && shebangOf(path), LAUNCHER.test(program) && args.join(' ')];
  const isPython = starters.some((text) => text && PYTHON_PROGRAM.test(text));
  return isPython ? { ...command, adaptEnv: withPythonProxyNames } : command;
}

export function commandPlan(argv: readonly string[], { env, hasBuild }: Circumstances): Plan {
  const command = plainCommand(argv, env);
  if (!command.program) {
    throw invalidOption('the command is empty', 'Name the program to run.');
  }
  if (!hasBuild) requireProgram(command.program, env);
  const file = resolve(command.program);
  return {
    kind: 'a command',
    debugger: debuggerOfProgram(command.program),
    watch: [],
    outputs: hasBuild && command.program.includes('/') && isBuilt(file) ? [file] : [],
    async build() {
      requireProgram(command.program, env);
      return command;
    },
  };
}

interface FileKind extends Pick<Plan, 'kind' | 'debugger' | 'inputs'> {
  /** The files beside it that it may import. */
  readonly sources?: Omit<WatchRoot, 'path'>;
  readonly command: () => Command | Promise<Command>;
}

function kindOf(file: string, circumstances: Circumstances): FileKind {
  const { env } = circumstances;
  const node = {
    sources: { only: NODE_SOURCES, ignore: NODE_TESTS },
    debugger: NODE_INSPECTOR,
    command: () => nodeCommand(file, process.cwd()),
  };
  if (JAVASCRIPT.test(file)) return { kind: 'a JavaScript file', ...node };
  if (TYPESCRIPT.test(file)) return { kind: 'a TypeScript file', ...node };
  if (file.endsWith('.py')) {
    const start = new PythonStart(process.cwd(), circumstances, dirname(file));
    return {
      kind: 'a Python file',
      sources: PYTHON_SOURCES,
      inputs: start.inputs,
      debugger: DEBUGPY,
      command: () => pythonFileCommand(file, start),
    };
  }
  return {
    kind: 'an executable',
    debugger: debuggerOfProgram(file),
    command: () => plainCommand([requireProgram(file, env)], env),
  };
}

/** Whether a file is what the user's build command makes, and not what it reads. */
function isBuilt(file: string): boolean {
  if (!existsSync(file)) return true;
  if (!NODE_SOURCES.test(file) && !file.endsWith('.py') && !shebangOf(file)) return true;
  const cwd = process.cwd();
  const rules = new IgnoreRules({ roots: [{ path: cwd }], ignore: [], outputs: [] });
  return file.startsWith(`${cwd}/`) && rules.ignores(file, false);
}

function requireFile(operator: string): void {
  if (existsSync(operator)) return;
  throw new KdevproxyError('COMMAND_NOT_FOUND', `the operator ${operator} does not exist`, {
    hint: 'Check the path. To run a command from PATH, put -- before it: kdevproxy run -- COMMAND.',
  });
}

export async function filePlan(operator: string, circumstances: Circumstances): Promise<Plan> {
  const { hasBuild, hasWatch } = circumstances;
  const file = resolve(operator);
  const { sources, command, ...kind } = kindOf(file, circumstances);
  const build = async () => {
    requireFile(operator);
    return command();
  };
  if (hasBuild && isBuilt(file)) {
    return { ...kind, watch: hasWatch ? [] : [{ path: process.cwd() }], outputs: [file], build };
  }

  requireFile(operator);
  if (!sources && !isExecutable(file)) {
    throw invalidOption(
      `cannot run ${operator}: looked for an executable, or a JavaScript, TypeScript or Python file`,
      'Use `chmod +x`, name its project folder, or give the command: kdevproxy run --watch PATH -- COMMAND.',
    );
  }
  // Reports a missing interpreter before anything has started.
  await command();
  const siblings: WatchRoot[] = sources ? [{ path: dirname(file), ...sources }] : [];
  return { ...kind, watch: [{ path: file }, ...siblings], build };
}
