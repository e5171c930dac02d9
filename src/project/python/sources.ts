import { existsSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { sourcesIn, textOf } from '../sources.js';
import { KOPF_HANDLER, STARTS_KOPF } from './command.js';

const SOURCES = /^(?!\.|test_|flymake_|flycheck_|conftest\.py|setup\.py).*(?<!_test|_flymake)\.py$/;
const SIDE_FOLDERS = /^(examples?|docs?|hack|scripts|tools|build|dist)$/;

export const SIGNS = {
  handler: KOPF_HANDLER,
  startsKopf: STARTS_KOPF,
  importsClient: /^\s*(from|import)\s.*\b(kopf|kubernetes(_asyncio)?|kr8s|lightkube|pykube)\b/m,
  mainGuard: /^if\s+__name__\s*==/m,
};
/** Every sign has one of these words, and most files have none. */
const ANY_SIGN = /kopf|kubernetes|kr8s|lightkube|pykube|__name__/;

const signsIn = (text: string) =>
  ANY_SIGN.test(text) ? Object.values(SIGNS).filter((sign) => sign.test(text)) : [];

export const sourcesOf = (folder: string) => sourcesIn(folder, SOURCES, SIDE_FOLDERS);

/** Which of a project's files show which sign of being its start. */
export class PythonSources {
  readonly #signs: ReadonlyMap<string, readonly RegExp[]>;

  constructor(folder: string, read = textOf) {
    this.#signs = new Map(sourcesOf(folder).map(({ path }) => [path, signsIn(read(path))]));
  }

  get paths(): string[] {
    return [...this.#signs.keys()];
  }

  showing(sign: RegExp): string[] {
    return [...this.#signs].flatMap(([path, signs]) => (signs.includes(sign) ? [path] : []));
  }

  /** Whether all this still holds after the save. To read a large project again takes seconds. */
  survives(path: string): boolean {
    if (!path.endsWith('.py')) return true;
    return existsSync(path) && isDeepStrictEqual(this.#signs.get(path), signsIn(textOf(path)));
  }
}
