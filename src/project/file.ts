import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { KdevproxyError } from '../base/errors.js';
import { withoutHttpsProxy } from '../environment/environment.js';
import {
  type Command,
  type Environment,
  findProgram,
  isExecutable,
  requireProgram,
} from '../processes/programs.js';
import { IgnoreRules, type WatchRoot } from '../watch/ignore-rules.js';
import { JAVASCRIPT, NODE_SOURCES, nodeCommand, TYPESCRIPT } from './node.js';
import type { Circumstances, Plan } from './plan.js';

function hasShebang(path: string): boolean {
  if (!isExecutable(path)) return false;
  const start = Buffer.alloc(2);
  const file = openSync(path, 'r');
  readSync(file, start);
  closeSync(file);
  return start.toString() === '#!';
}

function pythonCommand(file: string, env: Environment): Command {
  const cwd = process.cwd();
  // Without this, Python holds back its output whenever that is not a terminal.
  const adaptEnv = (base: Environment) => ({ PYTHONUNBUFFERED: '1', ...base });
  const environments = [dirname(file), cwd].flatMap((folder) => [
    join(folder, '.venv'),
    join(folder, 'venv'),
  ]);
  const virtual = [env['VIRTUAL_ENV'] ?? [], environments]
    .flat()
    .map((folder) => join(folder, 'bin/python'))
    .find(isExecutable);
  if (!virtual && hasShebang(file)) return { program: file, args: [], cwd, adaptEnv };
  const program =
    virtual ??
    findProgram('python3', env) ??
    findProgram('python', env) ??
    requireProgram('python3', env, `Install Python to run ${basename(file)}.`);
  return { program, args: [file], cwd, adaptEnv };
}

/** A program that is started as it is. One that looks like Rust's gets what kube-rs needs. */
function plainCommand([program = '', ...args]: readonly string[]): Command {
  const isRust = /(^|\/)cargo$|(^|\/)target\/(.+\/)?(debug|release)\/[^/]+$/.test(program);
  return { program, args, cwd: process.cwd(), adaptEnv: isRust ? withoutHttpsProxy : undefined };
}

export function commandPlan(argv: readonly string[], { env, hasBuild }: Circumstances): Plan {
  const command = plainCommand(argv);
  if (!command.program) {
    throw new KdevproxyError('INVALID_OPTION', 'the command is empty', { hint: 'Name the program to run.' });
  }
  if (!hasBuild) requireProgram(command.program, env);
  return {
    kind: 'a command',
    watch: [],
    outputs:
      hasBuild && command.program.includes('/') && isBuilt(resolve(command.program))
        ? [resolve(command.program)]
        : [],
    async build() {
      requireProgram(command.program, env);
      return command;
    },
  };
}

interface FileKind {
  readonly kind: string;
  /** The names of the files beside it that it may import. */
  readonly sources?: RegExp;
  readonly command: () => Command;
}

function kindOf(file: string, env: Environment): FileKind {
  const node = { sources: NODE_SOURCES, command: () => nodeCommand(file, process.cwd()) };
  if (JAVASCRIPT.test(file)) return { kind: 'a JavaScript file', ...node };
  if (TYPESCRIPT.test(file)) return { kind: 'a TypeScript file', ...node };
  if (file.endsWith('.py'))
    return { kind: 'a Python file', sources: /\.py$/, command: () => pythonCommand(file, env) };
  return { kind: 'an executable', command: () => plainCommand([requireProgram(file, env)]) };
}

/** Whether a file is what the user's build command makes, and not what it reads. */
function isBuilt(file: string): boolean {
  if (!existsSync(file)) return true;
  if (!NODE_SOURCES.test(file) && !file.endsWith('.py') && !hasShebang(file)) return true;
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

export function filePlan(operator: string, { env, hasBuild, hasWatch }: Circumstances): Plan {
  const file = resolve(operator);
  const { kind, sources, command } = kindOf(file, env);
  const build = async () => {
    requireFile(operator);
    return command();
  };
  if (hasBuild && isBuilt(file)) {
    return { kind, watch: hasWatch ? [] : [{ path: process.cwd() }], outputs: [file], build };
  }

  requireFile(operator);
  if (!sources && !isExecutable(file)) {
    throw new KdevproxyError(
      'INVALID_OPTION',
      `cannot run ${operator}: looked for an executable, or a JavaScript, TypeScript or Python file`,
      {
        hint: 'Use `chmod +x`, name its project folder, or give the command: kdevproxy run --watch PATH -- COMMAND.',
      },
    );
  }
  // Reports a missing interpreter before anything has started.
  command();
  const siblings: WatchRoot[] = sources ? [{ path: dirname(file), only: sources }] : [];
  return { kind, watch: [{ path: file }, ...siblings], build };
}
