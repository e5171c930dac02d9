import * as v from 'valibot';
import { invalidOption } from '../../base/errors.js';
import { parseDuration } from '../../base/options/duration.js';
import { didYouMean } from '../../base/options/suggest.js';

/** A failure to inject. As text, the same keys are written `status=409,verb=update,times=1`. */
export interface FaultRule {
  /** Answer with this status, 400 to 599. On a watch, 410 arrives as the event that the server sends. */
  readonly status?: number | undefined;
  /** Seconds for the `Retry-After` header. With 429 it is 1 by default. */
  readonly retryAfter?: number | undefined;
  /** Wait first: milliseconds, or a duration such as `2s`. With `cut`, how long the watch lives. */
  readonly delay?: number | string | undefined;
  /** Close the connection without an answer. The server never sees the call. */
  readonly drop?: boolean | undefined;
  /** Break off a watch. */
  readonly cut?: boolean | undefined;

  readonly context?: string | undefined;
  /** `list` also strikes a watch with `sendInitialEvents`, which current informers send in its place. */
  readonly verb?: string | undefined;
  /** In any spelling that kubectl accepts. It covers every subresource, unless one follows a slash. */
  readonly resource?: string | undefined;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;

  /** How often to strike. Without it, for ever. */
  readonly times?: number | undefined;
  /** The share of matching calls to strike, from 0 to 1. */
  readonly probability?: number | undefined;
  /** The same seed strikes the same calls. It is 1 by default. */
  readonly seed?: number | undefined;
}

export interface ActiveFault {
  /** How often it has struck. */
  readonly fired: number;
  remove(): void;
}

const VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'] as const;
const MAX_DELAY_MS = 3_600_000;

const Numeric = v.union([v.number(), v.pipe(v.string(), v.regex(/^\d*\.?\d+$/), v.transform(Number))]);
const between = (min: number, max: number) => v.pipe(Numeric, v.minValue(min), v.maxValue(max));
const whole = (min: number, max: number) => v.pipe(between(min, max), v.integer());
const Switch = v.union([
  v.boolean(),
  v.pipe(
    v.picklist(['true', 'false']),
    v.transform((text) => text === 'true'),
  ),
]);
const Name = v.pipe(v.string(), v.nonEmpty());
const Duration = v.pipe(
  v.string(),
  v.transform((text) => parseDuration(text) ?? Number.NaN),
  v.number(),
);

const PARTS = {
  status: whole(400, 599),
  retryAfter: whole(0, 3600),
  delay: v.pipe(v.union([Numeric, Duration]), v.minValue(0), v.maxValue(MAX_DELAY_MS)),
  drop: Switch,
  cut: Switch,
  context: Name,
  verb: v.pipe(v.string(), v.toLowerCase(), v.picklist(VERBS)),
  resource: v.pipe(v.string(), v.regex(/^[\w.-]+(\/[\w-]+)?$/)),
  namespace: Name,
  name: Name,
  times: whole(1, Number.MAX_SAFE_INTEGER),
  probability: between(0, 1),
  seed: whole(0, Number.MAX_SAFE_INTEGER),
} satisfies Record<keyof FaultRule, v.GenericSchema>;

const EXPECTED: Readonly<Record<string, string>> = {
  status: 'a status from 400 to 599',
  retryAfter: 'whole seconds',
  delay: 'a duration of up to an hour, such as 500ms or 2s',
  drop: 'true or false',
  cut: 'true or false',
  verb: `one of ${VERBS.join(', ')}`,
  resource: 'a resource such as configmaps or deployments.apps/status',
  times: 'a whole number from 1',
  probability: 'a number from 0 to 1',
  seed: 'a whole number',
};

const Rule = v.partial(v.object(PARTS));
export type CheckedRule = v.InferOutput<typeof Rule> & { readonly text: string };

type Part = readonly [key: string, value: unknown];

/** A key without a value, as in `drop,verb=list`, is a switch that is on. */
function partsOf(rule: FaultRule | string): Part[] {
  if (typeof rule !== 'string') return Object.entries({ ...rule }).filter(([, value]) => value !== undefined);
  const parts = rule.split(',').filter((part) => part.trim());
  return parts.map((part) => {
    const [key = '', ...value] = part.split('=').map((text) => text.trim());
    return [key === 'retry-after' ? 'retryAfter' : key, value.length > 0 ? value.join('=') : true];
  });
}

function contradiction({
  status,
  drop,
  cut,
  delay,
  retryAfter,
  verb = 'watch',
}: v.InferOutput<typeof Rule>): string | undefined {
  const outcomes = [status, drop, cut].filter(Boolean).length;
  if (outcomes === 0 && delay === undefined) return 'it has none of status, delay, drop and cut';
  if (outcomes > 1) return 'it has more than one of status, drop and cut';
  if (cut && verb !== 'watch') return `cut applies to watches, not to verb=${verb}`;
  return retryAfter !== undefined && !status ? 'retryAfter needs a status' : undefined;
}

export function checkRule(rule: FaultRule | string): CheckedRule {
  const parts = partsOf(rule);
  const spelled = ([key, value]: Part) => `${key}=${String(value)}`;
  const text = typeof rule === 'string' ? rule : parts.map(spelled).join(',');
  const invalid = (reason: string, hint: string) => invalidOption(`--fault '${text}': ${reason}`, hint);

  const keys = Object.keys(PARTS);
  const seen = new Set<string>();
  for (const [key] of parts) {
    if (!keys.includes(key))
      throw invalid(
        `"${key}" is not a part of a rule`,
        didYouMean(key, keys, `The parts are ${keys.join(', ')}.`),
      );
    if (seen.has(key)) throw invalid(`${key} is given twice`, 'Repeat --fault for a second rule.');
    seen.add(key);
  }
  const parsed = v.safeParse(Rule, Object.fromEntries(parts));
  if (!parsed.success) {
    const wrong = parts.find(([key]) => key === parsed.issues[0].path?.[0].key)!;
    throw invalid(`${spelled(wrong)} is not valid`, `Give ${EXPECTED[wrong[0]] ?? 'a name'}.`);
  }
  const reason = contradiction(parsed.output);
  if (reason) throw invalid(reason, "Write it like 'status=409,verb=update,resource=configmaps,times=1'.");
  return { ...parsed.output, text };
}
