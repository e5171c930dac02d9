import type { Spot } from '../../observe/hiding/in-object.js';
import type { FieldMismatch, Mismatch } from './compare.js';

/** A file or a command line is compared piece by piece, so that one random word in it does not hide the rest. */
const piecesOf = ({ value }: Spot, separator: RegExp) => String(value).split(separator);
const [LINES, WORDS] = [/\n/, /[\n,; ]/];

/** The places of the pieces that differ. Nothing if the two values have different numbers of pieces. */
function oddPieces(one: Spot, other: Spot, separator: RegExp): number[] | undefined {
  const [mine, theirs] = [piecesOf(one, separator), piecesOf(other, separator)];
  if (mine.length !== theirs.length) return undefined;
  return [...mine.keys()].filter((index) => mine[index] !== theirs[index]);
}

const separatorFor = ({ value }: Spot) => (String(value).includes('\n') ? LINES : WORDS);

/** `a.b[0].c` gives `a`, `a.b` and `a.b[0]`, the innermost first. */
function parentsOf(path: string): string[] {
  const ends = [...path.matchAll(/\["(?:[^"\\]|\\.)*"\]|\[[^\]]*\]|\./g)].map(({ index }) => index);
  return ends.map((end) => path.slice(0, end)).toReversed();
}

const RANDOM_WORD = /\d{5}|(?=[\w+/]*\d)(?=[\w+/]*[a-z])[\w+/]{7}|[\w+/]{16}/i;

/** Whether a run seems to differ only by random values and names, and not by work that is still to come. */
export function looksRandom(mismatches: readonly Mismatch[]): boolean {
  const surplus = new Map<string, number>();
  for (const { type, life, expected, got } of mismatches) {
    if (type === 'living') surplus.set(life.kind, (surplus.get(life.kind) ?? 0) + got - expected);
    else if (type === 'field' && ![expected, got].every((side) => RANDOM_WORD.test(String(side?.value))))
      return false;
  }
  return [...surplus.values()].every((count) => count === 0);
}

/** What differs between clean runs, and so cannot be held against a trial. */
export class Noise {
  /** For a field whose value varies, the pieces of it that do. */
  readonly #values = new Map<string, Set<number> | 'all'>();
  /** Fields that come and go. */
  readonly #optional = new Set<string>();
  /** Mappings and lists whose keys are random. */
  readonly #loose = new Set<string>();

  /** Takes all that differs between two clean runs at one step. */
  learn(mismatches: readonly Mismatch[]): void {
    const fields = mismatches.filter((each) => each.type === 'field');
    for (const { key, path, expected, got } of fields) {
      const place = `${key} ${path}`;
      if (!expected || !got) this.#optional.add(place);
      else {
        const [known = new Set<number>(), odd] = [
          this.#values.get(place),
          oddPieces(expected, got, separatorFor(expected)),
        ];
        this.#values.set(place, known === 'all' || !odd ? 'all' : new Set([...known, ...odd]));
      }
    }
    for (const lost of fields.filter(({ got }) => !got)) {
      const gained = fields.filter(({ key, expected }) => key === lost.key && !expected);
      const parent = parentsOf(lost.path).find((each) =>
        gained.some(({ path }) => parentsOf(path).includes(each)),
      );
      // One field of a status in place of another does not make its keys random.
      if (parent && !/^(?:metadata|spec|status)$/.test(parent)) this.#loose.add(`${lost.key} ${parent}`);
    }
  }

  covers({ key, path, expected, got }: FieldMismatch): boolean {
    const place = `${key} ${path}`;
    if (!expected || !got) {
      // A field that every clean run had is missed, whatever comes and goes beside it.
      const isLoose = !expected && parentsOf(path).some((parent) => this.#loose.has(`${key} ${parent}`));
      return isLoose || this.#optional.has(place);
    }
    const known = this.#values.get(place);
    if (!known || known === 'all') return !!known || this.#optional.has(place);
    const separator = separatorFor(expected);
    // A random word may hold a separator, but hardly a line break.
    return oddPieces(expected, got, separator)?.every((index) => known.has(index)) ?? separator === WORDS;
  }
}
