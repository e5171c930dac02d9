import { isMapping } from '../../base/mapping.js';
import { isSecret } from '../../observe/hiding/redact.js';
import { type Fields, fieldsOf, type Rewrite, UID } from './fields.js';
import type { Life, Moment, Sighting, Stored } from './life.js';
import type { Names } from './names.js';

/** Shorter names and values occur in other texts by chance. */
const [MIN_NAME, MIN_SECRET] = [5, 8];
const ESCAPED = /[$()*+.?[\\\]^{|}]/g;
export const SECRET_MARK = '<from the Secret';

/** The objects that go by one name in every run: one, unless that name is random. */
export interface Family {
  /** One of them, to name it by. */
  readonly life: Life;
  readonly living: readonly Sighting[];
  readonly isUntouched: boolean;
  /** Each start of the operator makes another. */
  readonly isMadeAtStart: boolean;
  readonly created: number;
  readonly deleted: number;
}

/** A moment in the form in which runs are compared. */
export interface View {
  readonly families: ReadonlyMap<string, Family>;
  fieldsOf(sighting: Sighting): Fields;
}

function replacer(replacements: ReadonlyMap<string, string>): (text: string) => string {
  if (replacements.size === 0) return (text) => text;
  const longestFirst = [...replacements.keys()].toSorted((one, other) => other.length - one.length);
  const pattern = new RegExp(longestFirst.map((text) => text.replace(ESCAPED, '\\$&')).join('|'), 'g');
  return (text) => text.replace(pattern, (found) => replacements.get(found)!);
}

const valuesIn = ({ data }: Stored) =>
  Object.entries(isMapping(data) ? data : {}).map(([key, value]) => [key, String(value)] as const);

/**
 * What stands for each value of a Secret wherever it was copied to. So a password never counts, but a copy that
 * no longer fits its Secret does.
 */
function secretMarks(moment: Moment, names: Names): Map<string, string> {
  const marks = new Map<string, string>();
  const secrets = moment
    .filter(({ life }) => isSecret(life))
    .toSorted((one, other) => names.keyOf(one.life).localeCompare(names.keyOf(other.life)));
  function mark(object: Stored, describe: (key: string) => string): void {
    for (const [key, encoded] of valuesIn(object)) {
      const plain = Buffer.from(encoded, 'base64').toString();
      const isWord = moment.some(({ life }) => life.name.includes(plain));
      if (plain.length < MIN_SECRET || plain.length > 4096 || isWord || marks.has(encoded)) continue;
      for (const form of [encoded, plain]) marks.set(form, `${SECRET_MARK} ${describe(key)}>`);
    }
  }
  for (const { life, object, isGone } of secrets)
    if (!isGone) mark(object, (key) => `${names.nameOf(life)}, its ${key}`);
  for (const { life } of secrets)
    for (const { object } of life.versions) mark(object, () => 'as it was once');
  return marks;
}

function rewriter(moment: Moment, names: Names): (life: Life) => Rewrite {
  const steadyNames = moment.map(({ life }) => [life.name, names.nameOf(life)] as const);
  const renamed = replacer(
    new Map(steadyNames.filter(([name, steady]) => name !== steady && name.length >= MIN_NAME)),
  );
  const living = moment.filter(({ isGone }) => !isGone);
  const uids = new Map(living.map(({ life }) => [life.uid, `<uid of ${life.kind} ${names.nameOf(life)}>`]));
  const unmasked = replacer(secretMarks(moment, names));
  return (life) => (text, path) => {
    if (!isSecret(life) || !path.startsWith('data.'))
      return renamed(path ? unmasked(text) : text).replace(UID, (uid) => uids.get(uid) ?? '<uid>');
    const marked = unmasked(text);
    const isOriginal = marked === `${SECRET_MARK} ${names.nameOf(life)}, its ${path.slice('data.'.length)}>`;
    return isOriginal ? text : marked;
  };
}

export function viewOf(moment: Moment, names: Names): View {
  const members = new Map<string, Sighting[]>();
  for (const sighting of moment) {
    const key = names.keyOf(sighting.life);
    members.set(key, [...(members.get(key) ?? []), sighting]);
  }
  const families = [...members].map(([key, all]): [string, Family] => {
    // A cache that lags makes any operator create for an owner that has just gone.
    const counted = all.filter(({ isOrphan }) => !isOrphan);
    const living = all.filter(({ isGone }) => !isGone);
    const family = {
      life: (living.at(-1) ?? all.at(-1)!).life,
      living,
      isUntouched: all.every(({ isUntouched }) => isUntouched),
      isMadeAtStart: all.some(({ life }) => life.atStart === 'made'),
      created: counted.filter(({ isNew }) => isNew).length,
      deleted: counted.filter(({ isGone }) => isGone).length,
    };
    return [key, family];
  });
  const rewriteFor = rewriter(moment, names);
  const known = new Map<Sighting, Fields>();
  return {
    families: new Map(families),
    fieldsOf(sighting) {
      const { life, object } = sighting;
      if (!known.has(sighting)) known.set(sighting, fieldsOf(life, object, rewriteFor(life)));
      return known.get(sighting)!;
    },
  };
}
