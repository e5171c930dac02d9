import { execFile } from 'node:child_process';
import { basename, dirname, resolve } from 'node:path';
import { type Environment, findProgram } from '../../base/processes/programs.js';
import { MAKEFILE } from '../makefile.js';
import { fromHere, type ShellCommand, shellCommands, UNKNOWN } from './shell.js';
import type { Tree } from './tree.js';

const TIMEOUT_MS = 5000;
const MAX_DEPTH = 2;
/** What a recipe makes of the home folder must not end up in a file that a team shares. */
export const HOME = '/__HOME__';
/**
 * Even `make -n` runs `$(shell)`, sub-makes and the rules for included files, which may download tools or call a
 * cluster. All of them go through SHELL, so this one runs nothing. Make splits it at spaces, and adds `-c COMMAND`.
 */
const IDLE_SHELL = `/usr/bin/printf ${UNKNOWN}%.0s%.0s%.0s%.0s%.0s%.0s%.0s%.0s`;
/** With these a Makefile could act all the same. */
const ACTS_BY_ITSELF = /override\s+SHELL\b|\$[({](file\s*>|guile\s)|^-?load\s/m;
const INCLUDE = /^ *[-s]?include\s+(.*)/gm;

/** Each line has a shell of its own. */
const commandsIn = (text: string, cwd: string) =>
  text.split(/(?<!\\)\n/).flatMap((line) => shellCommands(line.replace(/^[\s@+-]+/, ''), cwd, { HOME }));

/** The lines of a rule in a Makefile or a justfile, as they are written. */
export function writtenRecipe(text: string, target: string): string | undefined {
  const rule = new RegExp(`^@?${target}(?: [^:\\n]*)?::?(?!=)[^\\n]*\\n((?:[ \\t].*\\n|#.*\\n|\\n)*)`, 'gm');
  const recipes = [...`${text}\n`.matchAll(rule)].map(([, lines]) => lines);
  return recipes.length > 0 ? recipes.join('') : undefined;
}

/** Reads what Makefiles would run, and lets them run none of it. */
export class MakeReader {
  readonly #dryRuns = new Map<string, Promise<string | undefined>>();

  constructor(
    private readonly tree: Tree,
    private readonly env: Environment,
  ) {}

  textIn(folder: string): string {
    return this.tree.filesIn([folder], MAKEFILE).map((file) => this.tree.text(file))[0] ?? '';
  }

  /** Only a recipe with no variables. It spares a scaffold the start of make. */
  plain(folder: string, target: string): ShellCommand[] {
    const recipe = writtenRecipe(this.textIn(folder), target) ?? '';
    return recipe.includes('$') ? [] : commandsIn(recipe, folder);
  }

  /** The text of the Makefile and of those that it may include, whose paths may hide behind variables. */
  allText(folder: string): string {
    const files = new Set(this.tree.filesIn([folder], MAKEFILE).slice(0, 1));
    for (const file of files) {
      for (const [, names = ''] of this.tree.text(file).matchAll(INCLUDE)) {
        const paths = names
          .replace(/\$[({]wildcard|\$[({].*?[)}]+\/?|\)/g, ' ')
          .split(/\s+/)
          .filter(Boolean);
        const places = paths.flatMap((path) => [resolve(folder, path), resolve(dirname(file), path)]);
        const near = this.tree.filesIn([folder, ...places.map((path) => dirname(path))], /\.mk$|^Makefile./);
        for (const path of [...places, ...near]) files.add(path);
      }
    }
    return [...files].map((file) => this.tree.text(file)).join('\n');
  }

  /** The commands of `make WORDS`, with those of its prerequisites and its sub-makes. */
  async commands(folder: string, words: readonly string[], depth = 0): Promise<ShellCommand[]> {
    if (!this.textIn(folder)) return [];
    const key = [folder, ...words].join('\0');
    this.#dryRuns.set(key, this.#dryRuns.get(key) ?? this.#dryRun(folder, words));
    const printed = await this.#dryRuns.get(key);
    const written = () =>
      writtenRecipe(this.allText(folder), words[0]?.replace(/\W/g, '\\$&') ?? 'all') ?? '';
    const unexpanded = () => written().replace(/\$[({](GO|GO_?CMD)[)}]/g, 'go');
    return this.followed(commandsIn(printed ?? unexpanded(), folder), depth + 1);
  }

  /** The same commands, with each call of make or of a script replaced by what it runs. */
  async followed(commands: readonly ShellCommand[], depth = 0): Promise<ShellCommand[]> {
    const lists = commands.map(async (command) => {
      const [program = '', ...words] = command.words;
      if (depth > MAX_DEPTH) return [command];
      const script = /^(ba)?sh$/.test(basename(program)) ? words[0] : program;
      if (script?.endsWith('.sh')) return this.#script(command, script, depth);
      if (!/^g?make$/.test(basename(program))) return [command];
      const at = words.indexOf('-C');
      const cwd = at < 0 ? command.cwd : resolve(command.cwd, words.splice(at, 2)[1] ?? '');
      const isPassed = (word: string) => !/^-|^\.?(SHELL|MAKE)/.test(word) && !word.includes(UNKNOWN);
      const inner = await this.commands(cwd, words.filter(isPassed), depth);
      return inner.map((each) => ({ ...each, variables: { ...command.variables, ...each.variables } }));
    });
    return (await Promise.all(lists)).flat();
  }

  #script({ cwd, variables }: ShellCommand, path: string, depth: number): Promise<ShellCommand[]> {
    const commands = shellCommands(this.tree.text(resolve(cwd, fromHere(path))), cwd, { HOME, ...variables });
    const inner = commands.map((each) => ({ ...each, variables: { ...variables, ...each.variables } }));
    return this.followed(inner, depth + 1);
  }

  async #dryRun(cwd: string, words: readonly string[]): Promise<string | undefined> {
    const make = findProgram('make', this.env);
    if (!make || ACTS_BY_ITSELF.test(this.allText(cwd))) return undefined;
    // With none of the user's variables, the answer is the same for the whole team, and holds no token of theirs.
    const env = { HOME, PWD: cwd };
    const args = ['-n', '-B', '--no-print-directory', `SHELL=${IDLE_SHELL}`, 'MAKE=make', ...words];
    return new Promise((done) => {
      const options = { cwd, env, timeout: TIMEOUT_MS, killSignal: 'SIGKILL', maxBuffer: 1 << 24 } as const;
      execFile(make, args, options, (error, stdout) =>
        // What the idle shell prints for a sub-make stands before the next line.
        done(error ? undefined : stdout.replace(new RegExp(`^${UNKNOWN}(?! (run|build) )`, 'gm'), '')),
      ).stdin?.end();
    });
  }
}
