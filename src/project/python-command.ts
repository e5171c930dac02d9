import { existsSync } from 'node:fs';
import { basename, delimiter, dirname, join, relative } from 'node:path';
import { KdevproxyError } from '../base/errors.js';
import {
  type Command,
  type Environment,
  findProgram,
  isExecutable,
  requireProgram,
} from '../base/processes/programs.js';
import { withPythonProxyNames } from '../runner/environment/environment.js';
import { pythonHas } from './ask.js';
import type { Circumstances } from './circumstances.js';
import { wantsDebugger } from './debug.js';
import { shebangOf, textOf } from './sources.js';

export const KOPF_HANDLER = /^\s*@kopf\.(on\.|timer|daemon|index)|^from kopf import .*\bon\b/m;
/** A file with handlers that is not meant for `kopf run`. */
export const STARTS_KOPF = /\bkopf\.(run|operator|spawn_tasks)\(/;
const KOPF_SCOPE_FLAG = /^(-n|-A$|--namespace|--all-namespaces)/;

/** The `bin` of the active virtual environment, or of one in these folders. */
export function virtualBin(folders: readonly string[], env: Environment): string | undefined {
  const environments = folders.flatMap((folder) => [join(folder, '.venv'), join(folder, 'venv')]);
  return [env['VIRTUAL_ENV'] ?? [], environments]
    .flat()
    .map((folder) => join(folder, 'bin'))
    .find((bin) => isExecutable(join(bin, 'python')));
}

/** Python code in `cwd`, and the ways to start it. */
export class PythonStart {
  readonly #bin: string | undefined;

  constructor(
    private readonly cwd: string,
    private readonly circumstances: Circumstances,
    home = cwd,
  ) {
    this.#bin = virtualBin([home, cwd], circumstances.env);
  }

  script(file: string): Command {
    const runsItself = !this.#bin && shebangOf(file) && !wantsDebugger(this.circumstances);
    return runsItself ? this.#command(file, []) : this.#command(this.#python(), [file]);
  }

  /** Inside a package, a file's relative imports work only if it is started as a module. */
  scriptOrModule(file: string): Command {
    const { name, base } = moduleOf(file);
    return name.includes('.') ? this.#command(this.#python(), ['-m', name], [base]) : this.script(file);
  }

  /** `target` is `module:function`, as in a pyproject.toml. */
  entryPoint(target: string): Command {
    const [module, name = 'main'] = target.split(':').map((part) => part.trim());
    const code = `import sys, ${module}; sys.exit(${module}.${name}())`;
    return this.#command(this.#python(), ['-c', code], [join(this.cwd, 'src')]);
  }

  async kopf(files: readonly string[]): Promise<Command> {
    const modules = files.map(moduleOf);
    // A file that is both named and imported by another would register its handlers twice. A module does not.
    const asModules = files.length > 1 || modules[0]!.name.includes('.');
    const handlers = asModules ? modules.map(({ name }) => `--module=${name}`) : files;
    const [program, ...first] = await this.#kopfProgram();
    const command = this.#command(
      program!,
      [...first, 'run', ...handlers],
      asModules ? modules.map(({ base }) => base) : [],
    );
    return { ...command, adaptEnv: (env, args = []) => withKopfScope(command.adaptEnv!(env), args) };
  }

  /** Its own script comes first, because `-m` lets an operator.py hide the standard library's. */
  async #kopfProgram(): Promise<string[]> {
    const { env } = this.circumstances;
    const script = findProgram(this.#bin ? join(this.#bin, 'kopf') : 'kopf', env);
    if (script && !wantsDebugger(this.circumstances)) return [script];
    const python = this.#python();
    if (await pythonHas('kopf', this.#command(python, []), env)) return [python, '-m', 'kopf'];
    throw new KdevproxyError('COMMAND_NOT_FOUND', `${python} has no kopf`, {
      hint: "Activate the project's virtual environment, or install its requirements into .venv.",
    });
  }

  #python(): string {
    const { env } = this.circumstances;
    if (this.#bin) return join(this.#bin, 'python');
    return (
      findProgram('python3', env) ??
      findProgram('python', env) ??
      requireProgram('python3', env, 'Install Python to run this operator.')
    );
  }

  #command(program: string, args: readonly string[], imports: readonly string[] = []): Command {
    const adaptEnv = (env: Environment) => ({
      // Without this, Python holds back its output whenever that is not a terminal.
      PYTHONUNBUFFERED: '1',
      ...withPythonProxyNames(env),
      ...(imports.length > 0 && {
        PYTHONPATH: [...new Set(imports), env['PYTHONPATH']].filter(Boolean).join(delimiter),
      }),
    });
    return { program, args, cwd: this.cwd, adaptEnv };
  }
}

/** kopf does not read WATCH_NAMESPACE, and warns when it is given no scope. Each flag of its has a variable. */
function withKopfScope(env: Environment, args: readonly string[]): Environment {
  const hasFlag = args.slice(args.indexOf('run')).some((arg) => KOPF_SCOPE_FLAG.test(arg));
  if (hasFlag || env['KOPF_RUN_NAMESPACES'] || env['KOPF_RUN_CLUSTERWIDE']) return env;
  const namespaces = env['WATCH_NAMESPACE']?.replaceAll(',', ' ');
  return { ...env, ...(namespaces ? { KOPF_RUN_NAMESPACES: namespaces } : { KOPF_RUN_CLUSTERWIDE: 'true' }) };
}

/** A file's dotted name, and the folder from which that name can be imported. */
function moduleOf(file: string): { name: string; base: string } {
  let base = dirname(file);
  while (existsSync(join(base, '__init__.py')) && basename(base)) base = dirname(base);
  return {
    name: relative(base, file)
      .replace(/(\/__init__)?\.py$/, '')
      .replaceAll('/', '.'),
    base,
  };
}

export function pythonFileCommand(file: string, circumstances: Circumstances): Command | Promise<Command> {
  const start = new PythonStart(process.cwd(), circumstances, dirname(file));
  const text = textOf(file);
  const onlyDeclaresHandlers =
    KOPF_HANDLER.test(text) && !STARTS_KOPF.test(text) && !text.includes('__main__');
  return onlyDeclaresHandlers ? start.kopf([file]) : start.script(file);
}
