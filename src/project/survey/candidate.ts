import type { Plan } from '../../runner/plan.js';
import type { Circumstances } from '../circumstances.js';
import type { Mention, Statement } from './statement.js';
import type { Tree } from './tree.js';

/** A program that could be the operator. */
export interface Candidate {
  readonly language: string;
  readonly folder: string;
  /** The source file that names it alone, where its folder may not. */
  readonly file?: string | undefined;
  /** Its own name first, then those of its module or class. */
  readonly names: readonly string[];
  /** The source of its entry point. */
  readonly code: string;
  /** Its build file names it as the one to run, or it lies where its language's operators do. */
  readonly standing?: 'default' | 'usual' | undefined;
  /** An import path, by which commands may name it too. */
  readonly importPath?: string | undefined;
  /** For a language whose commands name neither a folder nor an executable. */
  readonly isStartedBy?: (mention: Mention) => boolean;
  /** `start` is how the project says that it is started. */
  plan(circumstances: Circumstances, start: Statement | undefined): Promise<Plan>;
}

export interface Language {
  /** The files that make a folder a project. */
  readonly marks: RegExp;
  /** A folder below such a file is a part of the same build. */
  readonly hasModules?: boolean;
  /** Those of the project, or the part of one, in `folder`. */
  programsIn(folder: string, tree: Tree): Candidate[] | Promise<Candidate[]>;
}

export const plainName = (name: string) => name.toLowerCase().replace(/[^a-z\d]/g, '');

/** Whether a command speaks of this program. */
export function isAbout(mention: Mention, candidate: Candidate): boolean {
  const { language, folder, name, cwd } = mention;
  if (language && language !== candidate.language) return false;
  if (language && candidate.isStartedBy) return candidate.isStartedBy(mention);
  if (folder) return folder === candidate.folder || folder === `${cwd}/${candidate.importPath}`;
  // `cargo run` with no name starts the default.
  return name
    ? candidate.names.some((each) => plainName(each) === plainName(name))
    : candidate.standing === 'default';
}
