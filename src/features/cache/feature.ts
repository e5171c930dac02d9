import * as v from 'valibot';
import { formOf, type OptionsOf, text, toggle } from '../../options/spec.js';
import type { Active } from '../feature.js';
import { parseSize } from './size.js';

const Size = v.pipe(
  v.union([v.string(), v.number()]),
  v.check((size) => parseSize(String(size)) !== undefined),
);

const options = {
  /** On by default for an operator. */
  cache: toggle("Answer a restarted operator's lists from memory; --no-cache fetches them again", {
    onByDefault: true,
  }),
  /** A Kubernetes quantity, or bytes. The default is `512Mi`. */
  cacheSize: {
    ...text('The most that the cache holds (default 512Mi)'),
    form: formOf(Size, 'a size such as 512Mi or 2Gi', { type: ['string', 'number', 'null'] }),
  },
};

async function prepare(_given: OptionsOf<typeof options>): Promise<Active | undefined> {
  return undefined;
}

export const cache = { group: 'Warm restarts', options, prepare };
