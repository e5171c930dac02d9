import { existsSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { invalidOption } from '../../base/errors.js';
import { isWithin } from '../../base/files/walk.js';
import { shellWord } from '../../base/logger.js';
import { type Environment, isFolder } from '../../base/processes/programs.js';
import { usualGoPrograms } from '../go/programs.js';
import { MAKEFILE } from '../makefile.js';
import { type Candidate, isAbout } from './candidate.js';
import { choose, isToolName, type Ranked } from './choose.js';
import { imageStatements } from './images.js';
import { candidatesIn, LANGUAGES } from './languages.js';
import { MakeReader } from './make.js';
import { manifestFilesIn } from './manifest-files.js';
import { runStatements } from './run-target.js';
import type { Mention, Statement } from './statement.js';
import { foldersInRepository, Tree } from './tree.js';
import { workloadsIn } from './workloads.js';

/** Habit from `go run ./cmd/main.go`, and the way to name one of several programs in a folder. */
const SOURCE_FILE = /\.(go|rs|java|kt)$/;
const MAX_CHOICES = 9;

/** Puts a question to the user, and gives the index of the answer. */
export type Chooser = (question: string, choices: readonly string[]) => Promise<number>;

export interface Choice {
  readonly candidate: Candidate;
  /** Names it and no other. */
  readonly path: string;
  /** What said so, if a statement did. */
  readonly source: Ranked['source'];
  /** Nothing did, and the user chose. */
  readonly isAnswer?: boolean;
}

export const shown = (path: string) => relative('', path) || '.';

export const namesProject = (path: string) => isFolder(path) || (SOURCE_FILE.test(path) && existsSync(path));

/** Gathers what a repository says, and chooses among its programs. */
export class Survey {
  readonly tree = new Tree();
  readonly make: MakeReader;
  readonly #images = new Map<string, Promise<Statement[]>>();

  constructor(
    readonly env: Environment,
    private readonly ask?: Chooser,
  ) {
    this.make = new MakeReader(this.tree, env);
  }

  images(top: string): Promise<Statement[]> {
    const statements = this.#images.get(top) ?? imageStatements(top, this.tree, this.make);
    this.#images.set(top, statements);
    return statements;
  }

  /** A folder can be cloned under any name, so a module's own comes first. */
  nameOf(top: string): string {
    return /^module .*?([\w.-]+?)(\/v\d+)?$/m.exec(this.tree.text(join(top, 'go.mod')))?.[1] ?? basename(top);
  }

  /** The program's folder and those above it that belong to its project, the nearest first. */
  scopesOf(folder: string, language: string | undefined, named: readonly string[]): string[] {
    const ways = foldersInRepository(folder);
    const { marks, hasModules } = Object.entries(LANGUAGES).find(([name]) => name === language)?.[1] ?? {};
    const isTop = (each: string) => named.includes(each) || (hasModules && this.tree.has(each, marks!));
    return ways.slice(0, Math.max(ways.findLastIndex(isTop), 0) + 1);
  }

  /** The operator in the folder or the source file `named`. Nothing if no program is there. */
  async program(named: string): Promise<Choice | undefined> {
    if (!isFolder(named)) return this.#programOfFile(named);
    const usual = await this.#usualProgram(named);
    if (usual) return usual;
    const all = await candidatesIn(named, this.tree);
    const here = all.filter(({ folder }) => folder === named);
    const candidates = here.length > 0 && !this.#isProject(named) ? here : all;
    if (candidates.length === 0) return undefined;

    const { ranked, chosen } = await this.#rank(named, candidates);
    const pathOf = ({ folder, file }: Candidate) => {
      const inside = all.filter(
        (other) => other.folder === folder || (this.#isProject(folder) && isWithin(other.folder, folder)),
      );
      return inside.length > 1 && file ? file : folder;
    };
    if (chosen)
      return { ...chosen, path: chosen.candidate.folder === named ? named : pathOf(chosen.candidate) };

    const paths = ranked.slice(0, MAX_CHOICES).map(({ candidate }) => pathOf(candidate));
    if (this.ask) {
      const index = await this.ask('Which program is the operator?', paths.map(shown));
      return { candidate: ranked[index]!.candidate, path: paths[index]!, source: undefined, isAnswer: true };
    }
    const names = paths.map((path) => relative(named, path) || '.').join(', ');
    throw invalidOption(
      `${named} holds several programs: ${names}${ranked.length > paths.length ? ' and more' : ''}`,
      `Nothing in it says which is the operator. Name one, as in \`kdevproxy run ${shellWord(shown(paths[0]!))}\`, or set \`operator\` in kdevproxy.yaml.`,
    );
  }

  projectAround(folder: string): string | undefined {
    return foldersInRepository(folder).find((each) => this.#isProject(each));
  }

  #isProject(folder: string): boolean {
    return [MAKEFILE, ...Object.values(LANGUAGES).map(({ marks }) => marks)].some((name) =>
      this.tree.has(folder, name),
    );
  }

  /** Nothing outweighs a run target, so a scaffold's start is spared a look into each of its packages. */
  async #usualProgram(top: string): Promise<Choice | undefined> {
    const usual = usualGoPrograms(top, this.tree).filter(
      ({ folder, names }) => !isToolName(names[0]!) && (folder === top || !this.#isProject(folder)),
    );
    const [source, ...more] = usual.length > 0 ? await runStatements(top, () => true, this) : [];
    const candidate =
      source && more.length === 0 && usual.find((each) => !!source.folder && isAbout(source, each));
    return candidate ? { candidate, path: candidate.folder, source } : undefined;
  }

  async #programOfFile(path: string): Promise<Choice | undefined> {
    const isGo = path.endsWith('.go');
    const folder = isGo ? dirname(path) : this.projectAround(dirname(path));
    const all = folder ? await candidatesIn(folder, this.tree) : [];
    const candidate = all.find((each) => (isGo ? each.folder === folder : each.file === path));
    return candidate && { candidate, path, source: undefined };
  }

  /** It gathers only as much as the choice needs. */
  async #rank(top: string, candidates: readonly Candidate[]) {
    const evidence = { name: this.nameOf(top), statements: [], workloads: [] };
    if (candidates.length === 1) return choose(candidates, evidence);
    // A run target's prerequisites may run the project's own generators.
    const operators = candidates.filter(({ names }) => !isToolName(names[0]!));
    const isWanted = (mention: Mention) => operators.some((candidate) => isAbout(mention, candidate));
    const run = await runStatements(top, isWanted, this);
    if (run.length === 1) return choose(candidates, { ...evidence, statements: run });
    const statements = [...run, ...(await this.images(top))];
    const workloads = workloadsIn(manifestFilesIn(top, this.tree));
    return choose(candidates, { ...evidence, statements, workloads });
  }
}
