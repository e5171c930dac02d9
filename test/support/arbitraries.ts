import * as fc from 'fast-check';

export const seeded = (numRuns: number) => ({ seed: 4925, numRuns });

/** The object with one of its values replaced by anything, or removed. */
export function damaged(object: object) {
  const pathsIn = (value: unknown): string[][] =>
    Object.entries(typeof value === 'object' && value ? value : {}).flatMap(([key, item]) => [
      [key],
      ...pathsIn(item).map((path) => [key].concat(path)),
    ]);
  const paths = pathsIn(object).filter((path) => path.join() !== 'kind');
  const replacement = fc.option(fc.jsonValue({ maxDepth: 2 }), { nil: undefined });
  return fc.tuple(fc.constantFrom(...paths), replacement).map(([path, value]) => {
    const copy: any = structuredClone(object);
    path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)!] = value;
    return JSON.parse(JSON.stringify(copy));
  });
}
