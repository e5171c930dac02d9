import { existsSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { textOf } from '../sources.js';
import { Tree } from '../survey/tree.js';
import { KOPF_HANDLER, STARTS_KOPF } from './command.js';

const SOURCES = /^(?!\.|test_|flymake_|flycheck_|conftest\.py|setup\.py).*(?<!_test|_flymake)\.py$/;
const SIDE_FOLDERS = /^(examples?|docs?|hack|scripts|tools|build|dist)$/;
export const PROJECT_FILES = /^(pyproject\.toml|requirements.*\.txt|setup\.(py|cfg)|Pipfile)$/;
/** As many as most projects have in all. */
export const NEAR_FILES = 500;
const CLIENT = /kubernetes|kr8s|lightkube|pykube/;

export const SIGNS = {
  kopf: /kopf/,
  handler: KOPF_HANDLER,
  startsKopf: STARTS_KOPF,
  importsClient: /^\s*(from|import)\s.*\b(kopf|kubernetes(_asyncio)?|kr8s|lightkube|pykube)\b/m,
  mainGuard: /^if\s+__name__\s*==/m,
};
/** Every sign has one of these words, and most files have none. */
const ANY_SIGN = new RegExp(`kopf|${CLIENT.source}|__name__`);

const signsIn = (text: string) =>
  ANY_SIGN.test(text) ? Object.values(SIGNS).filter((sign) => sign.test(text)) : [];

export const sourcesOf = (folder: string, tree: Tree) => tree.sourcesIn(folder, SOURCES, SIDE_FOLDERS);

/** Which of a project's files show which sign of being its start. */
export class PythonSources {
  readonly #signs = new Map<string, readonly RegExp[]>();

  /** Any file may hold a handler. But a project that does without kopf has its program near the top. */
  constructor(folder: string, tree = new Tree(), isStartStated = false) {
    const paths = sourcesOf(folder, tree);
    this.#read(paths.slice(0, NEAR_FILES));
    if (isStartStated) return;
    const dependencies = tree.filesIn([folder], PROJECT_FILES).map((path) => tree.text(path));
    const lacksKopf =
      dependencies.some((text) => CLIENT.test(text)) &&
      !dependencies.some((text) => SIGNS.kopf.test(text)) &&
      this.showing(SIGNS.kopf).length === 0;
    if (!lacksKopf || this.showing(SIGNS.importsClient).length === 0) this.#read(paths.slice(NEAR_FILES));
  }

  #read(paths: readonly string[]): void {
    for (const path of paths) this.#signs.set(path, signsIn(textOf(path)));
  }

  get paths(): string[] {
    return [...this.#signs.keys()];
  }

  showing(sign: RegExp): string[] {
    return this.paths.filter((path) => this.#signs.get(path)!.includes(sign));
  }

  /** Whether all this still holds after the save. To read a large project again takes seconds. */
  survives(path: string): boolean {
    if (!path.endsWith('.py')) return true;
    return existsSync(path) && isDeepStrictEqual(this.#signs.get(path), signsIn(textOf(path)));
  }
}
