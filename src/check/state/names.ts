import { UID, withoutTimes } from './fields.js';
import { type Address, addressKey, collectionKey } from './life.js';

const RANDOM = '*';
const wordsOf = (name: string) => name.split(/([-.:_])/);

/** What is known to be random without a second run. */
function plainName({ name, generateName }: Pick<Address, 'name' | 'generateName'>): string {
  const stem = generateName && name.length > generateName.length ? generateName : undefined;
  // A StatefulSet's Pods have a generateName too, and a number of their own.
  const isGenerated = generateName && (!stem || /^[^aeiou\W]{5}$/.test(name.slice(stem.length)));
  return withoutTimes((isGenerated ? generateName + RANDOM : name).replace(UID, RANDOM)).replaceAll(
    '<time>',
    RANDOM,
  );
}

/** The name of the same shape that has the most words in common. */
function closest(words: readonly string[], names: readonly string[]): string[] | undefined {
  const shared = (other: readonly string[]) => other.filter((word, index) => word === words[index]).length;
  return names
    .map(wordsOf)
    .filter(({ length }) => length === words.length)
    .toSorted((one, other) => shared(other) - shared(one))[0];
}

/** Gives objects the names by which they are known in every run: `web-x7k2p` becomes `web-*`. */
export class Names {
  /** For each collection, the names that every clean run had, and the shapes of the others. */
  readonly #steady = new Map<string, Set<string>>();
  readonly #shapes = new Map<string, string[][]>();

  constructor(cleanRuns: readonly (readonly Address[])[]) {
    for (const key of new Set(cleanRuns.flat().map(collectionKey))) {
      const runs = cleanRuns.map((run) => run.filter((each) => collectionKey(each) === key).map(plainName));
      const steady = new Set(runs[0]!.filter((name) => runs.every((names) => names.includes(name))));
      const odd = runs.map((names) => names.filter((name) => !steady.has(name)));
      const shapes = odd.flatMap((names) =>
        names.flatMap((name) => {
          const words = wordsOf(name);
          const others = odd.filter((each) => !each.includes(name)).map((each) => closest(words, each));
          // A name with no counterpart is that of an object which some runs lack.
          if (others.includes(undefined)) return [];
          return [
            words.map((word, index) => (others.every((each) => each![index] === word) ? word : RANDOM)),
          ];
        }),
      );
      const wildcards = (shape: readonly string[]) => shape.filter((word) => word === RANDOM).length;
      this.#steady.set(key, steady);
      // The widest first, since two random words can be equal by chance.
      this.#shapes.set(
        key,
        shapes.toSorted((one, other) => wildcards(other) - wildcards(one)),
      );
    }
  }

  nameOf(address: Address): string {
    const [key, name] = [collectionKey(address), plainName(address)];
    if (this.#steady.get(key)?.has(name)) return name;
    const words = wordsOf(name);
    const fits = (shape: readonly string[]) =>
      shape.length === words.length && shape.every((word, index) => word === RANDOM || word === words[index]);
    return this.#shapes.get(key)?.find(fits)?.join('') ?? name;
  }

  /** The same address, with nothing random in it. */
  steady({ cluster, group, resource, namespace, name, generateName }: Address): Address {
    const itsNamespace = { cluster, group: '', resource: 'namespaces', namespace: '', name: namespace };
    const own = this.nameOf({ cluster, group, resource, namespace, name, generateName });
    return { cluster, group, resource, namespace: namespace && this.nameOf(itsNamespace), name: own };
  }

  keyOf(address: Address): string {
    return addressKey(this.steady(address));
  }
}
