import { existsSync } from 'node:fs';
import { basename, delimiter, dirname, join, relative } from 'node:path';
import { KdevproxyError } from '../../base/errors.js';
import {
  type Command,
  type Environment,
  findProgram,
  requireProgram,
} from '../../base/processes/programs.js';
import { withPythonProxyNames } from '../../runner/environment/environment.js';
import type { Inputs } from '../../runner/watcher/ignore-rules.js';
import { pythonHas } from '../ask.js';
import type { Circumstances } from '../circumstances.js';
import { wantsDebugger } from '../debug.js';
import { shebangOf, textOf } from '../sources.js';
import { editableFolders, findEnvironment, type PythonEnvironment } from './environment.js';

export const KOPF_HANDLER = /^\s*@kopf\.(on\.|timer|daemon|index)|^from kopf import .*\bon\b/m;
/** A file with handlers that is not meant for `kopf run`. */
export const STARTS_KOPF = /\bkopf\.(run|operator|spawn_tasks)\(/;
export const PYTHON_TESTS = ['test_*.py', '*_test.py', 'conftest.py', '/test/', '/tests/'];
export const PYTHON_SOURCES = { only: /\.py$/, ignore: PYTHON_TESTS };
/** Unlike `-m kopf` it keeps the working folder out, where an operator.py would hide the standard library's. */
const RUN_KOPF =
  "import sys; sys.path = [p for p in sys.path if p]; from kopf.cli import main; main(prog_name='kopf')";
const KOPF_SCOPE_FLAG = /^(-n|-A$|--namespace|--all-namespaces)/;

/** Python code in `cwd`, and the ways to start it. */
export class PythonStart {
  #environment: PythonEnvironment | undefined;
  #kopf: string[] | undefined;

  constructor(
    private readonly cwd: string,
    private readonly circumstances: Circumstances,
    private readonly home = cwd,
  ) {}

  /** Call it before each start. An environment may be made during the run, and to ask Poetry takes a second. */
  async locate(): Promise<this> {
    if (this.#bin) return this;
    this.#environment = await findEnvironment(this.home, this.cwd, this.circumstances.env);
    if (this.#bin) this.#kopf = undefined;
    return this;
  }

  readonly inputs = (): Inputs => {
    // A workspace's root is installed too, and holds every other program.
    const folders = (this.#bin ? editableFolders(this.#bin) : []).filter(
      (path) => !this.home.startsWith(`${path}/`) || existsSync(join(this.home, '__init__.py')),
    );
    return { roots: folders.map((path) => ({ path, ...PYTHON_SOURCES })) };
  };

  get #bin(): string | undefined {
    return this.#environment?.bin;
  }

  script(file: string): Command {
    const runsItself = !this.#bin && shebangOf(file) && !wantsDebugger(this.circumstances);
    return runsItself ? this.#command(file, []) : this.#command(this.#python(), [file]);
  }

  /** Inside a package, a file's relative imports work only if it is started as a module. */
  scriptOrModule(file: string): Command {
    const { name, base } = moduleOf(file, this.cwd);
    return name.includes('.') ? this.#command(this.#python(), ['-m', name], [base]) : this.script(file);
  }

  /** `target` is `module:function`, as in a pyproject.toml. */
  entryPoint(target: string): Command {
    const [module, name = 'main'] = target.split(':').map((part) => part.trim());
    const code = `import sys, ${module}; sys.exit(${module}.${name}())`;
    return this.#command(this.#python(), ['-c', code], [join(this.cwd, 'src')]);
  }

  async kopf(files: readonly string[]): Promise<Command> {
    const modules = files.map((file) => moduleOf(file, this.cwd));
    // A file that is both named and imported by another would register its handlers twice. A module does not.
    const asModules = files.length > 1 || modules[0]!.name.includes('.');
    const handlers = asModules ? modules.map(({ name }) => `--module=${name}`) : files;
    return this.#runKopf(handlers, asModules ? modules.map(({ base }) => base) : []);
  }

  async module(name: string, holdsHandlers: boolean): Promise<Command> {
    const imports = [this.cwd, join(this.cwd, 'src')];
    return holdsHandlers
      ? this.#runKopf([`--module=${name}`], imports)
      : this.#command(this.#python(), ['-m', name], imports);
  }

  async #runKopf(handlers: readonly string[], imports: readonly string[]): Promise<Command> {
    const [program, ...first] = (this.#kopf ??= await this.#kopfProgram());
    const command = this.#command(program!, [...first, 'run', ...handlers], imports);
    return { ...command, adaptEnv: (env, args = []) => withKopfScope(command.adaptEnv!(env), args) };
  }

  /** The kopf of the project's Python. Another one on PATH would lack the project's packages. */
  async #kopfProgram(): Promise<string[]> {
    const { env } = this.circumstances;
    const python = this.#python();
    const isDebugged = wantsDebugger(this.circumstances);
    const script = findProgram(join(dirname(python), 'kopf'), env);
    const runsWith = script && /\/\S*python\S*/.exec(shebangOf(script) ?? '')?.[0];
    const isOurs = this.#bin ?? (!runsWith || dirname(runsWith) === dirname(python));
    if (script && isOurs && !isDebugged) return [script];
    if (await pythonHas('kopf', this.#command(python, []), env))
      return isDebugged ? [python, '-m', 'kopf'] : [python, '-c', RUN_KOPF];
    throw new KdevproxyError('COMMAND_NOT_FOUND', `${python} has no kopf`, { hint: this.#environment?.hint });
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
function moduleOf(file: string, top: string): { name: string; base: string } {
  let base = dirname(file);
  while (existsSync(join(base, '__init__.py')) && basename(base)) base = dirname(base);
  // A package needs no __init__.py. Then only its imports show that it is one.
  const [, src = '', first] = /^(src\/)?(\w+)\//.exec(relative(top, file)) ?? [];
  const importsPackage = first && new RegExp(`^\\s*(from\\s+\\.|(from|import)\\s+${first}[.\\s])`, 'm');
  if (importsPackage && !existsSync(join(dirname(file), '__init__.py')) && importsPackage.test(textOf(file)))
    base = join(top, src);
  return {
    name: relative(base, file)
      .replace(/(\/__init__)?\.py$/, '')
      .replaceAll('/', '.'),
    base,
  };
}

export async function pythonFileCommand(file: string, start: PythonStart): Promise<Command> {
  await start.locate();
  const text = textOf(file);
  const onlyDeclaresHandlers =
    KOPF_HANDLER.test(text) && !STARTS_KOPF.test(text) && !text.includes('__main__');
  return onlyDeclaresHandlers ? start.kopf([file]) : start.script(file);
}
