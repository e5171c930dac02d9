import * as v from 'valibot';

export const Labels = v.nullish(v.record(v.string(), v.unknown()), {});

export const Selector = v.strictObject(
  {
    matchLabels: Labels,
    matchExpressions: v.nullish(
      v.array(
        v.object({
          key: v.string(),
          operator: v.picklist(
            ['In', 'NotIn', 'Exists', 'DoesNotExist'],
            'must be In, NotIn, Exists or DoesNotExist',
          ),
          values: v.nullish(v.array(v.unknown()), []),
        }),
      ),
      [],
    ),
  },
  'is not matchLabels or matchExpressions',
);
export type Selector = v.InferOutput<typeof Selector>;

/** How many comparisons it takes for one object. */
export function termsIn({ matchLabels, matchExpressions }: Selector): number {
  const values = matchExpressions.reduce((sum, each) => sum + (each.values.length || 1), 0);
  return Object.keys(matchLabels).length + values || 1;
}

/** Whether a label selector picks an object with these labels. */
export function selects(selector: Selector, labels: Readonly<Record<string, unknown>>): boolean {
  const meets = ({ key, operator, values }: Selector['matchExpressions'][number]) => {
    const isSet = Object.hasOwn(labels, key);
    const isListed = isSet && values.includes(labels[key]);
    return { In: isListed, NotIn: !isListed, Exists: isSet, DoesNotExist: !isSet }[operator];
  };
  return (
    Object.entries(selector.matchLabels).every(([key, value]) => labels[key] === value) &&
    selector.matchExpressions.every(meets)
  );
}
