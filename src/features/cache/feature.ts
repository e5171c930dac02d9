import * as v from 'valibot';
import { formOf, type OptionsOf, text, toggle } from '../../base/options/spec.js';
import { parseQuantity } from '../../kube/quantity.js';
import type { Active, Run } from '../feature.js';

const DEFAULT_SIZE = '512Mi';

const bytesOf = (size: string | number) => Math.floor(parseQuantity(String(size)) ?? NaN);

/** `512m` is half a byte, and surely not what was meant. */
const Size = v.pipe(
  v.union([v.string(), v.number()]),
  v.check((size) => Number.isSafeInteger(bytesOf(size)) && !/\d[num]$/.test(String(size))),
);

const options = {
  /** On by default for an operator. */
  cache: toggle("Answer a restarted operator's lists from memory; --no-cache fetches them again", {
    onByDefault: true,
  }),
  /** A Kubernetes quantity, or a number of bytes. */
  cacheSize: {
    ...text(`The most that the cache holds (default ${DEFAULT_SIZE})`),
    form: formOf(Size, 'a size such as 512Mi or 2Gi', { type: ['string', 'number', 'null'] }),
  },
};

async function prepare(given: OptionsOf<typeof options>, run: Run): Promise<Active | undefined> {
  const { cache = run.child === 'operator', cacheSize = DEFAULT_SIZE } = given;
  if (!cache || bytesOf(cacheSize) === 0) return undefined;
  const [{ ListCache }, { OpenApiCache }, { Memory }, { zipFarLists }] = await Promise.all([
    import('./layer.js'),
    import('./openapi.js'),
    import('./memory.js'),
    import('./zipping.js'),
  ]);
  const memory = new Memory(bytesOf(cacheSize));
  return {
    async attach(cluster) {
      const lists = new ListCache(cluster, memory, run.logger);
      run.cleanup.defer(() => lists.forget());
      const documents = new OpenApiCache(memory);
      return (next) => zipFarLists(lists.layer(documents.layer(next)));
    },
  };
}

export const cache = { group: 'Warm restarts', options, prepare };
