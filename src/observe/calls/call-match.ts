import { inspect } from 'node:util';
import { invalidOption, type KdevproxyError } from '../../base/errors.js';
import { isMapping } from '../../base/mapping.js';
import type { Call, CallMatch } from '../../kube/call.js';

/** Whether the call's resource goes by that spelling. */
type IsNamed = (call: Call, spelling: string) => boolean;

/** What a match may name. */
export interface Vocabulary {
  readonly isNamed: IsNamed;
  readonly contexts: () => readonly string[];
}

type Condition = (call: Call) => boolean;

const FIELD_TYPES = new Map<string, string>(
  Object.entries({
    id: 'number',
    time: 'string',
    context: 'string',
    verb: 'string',
    group: 'string',
    version: 'string',
    resource: 'string',
    subresource: 'string',
    namespace: 'string',
    name: 'string',
    method: 'string',
    path: 'string',
    query: 'string',
    dryRun: 'boolean',
    status: 'number',
    durationMs: 'number',
    error: 'string',
    caller: 'string',
    cached: 'boolean',
  } satisfies Record<keyof Call, string>),
);

/** RBAC's verbs, and the methods that stand for one on a path that is no resource. */
const VERB = /^(|get|list|watch|create|update|patch|delete|deletecollection|proxy|post|put|head|options)$/i;

function badMatch(problem: string): KdevproxyError {
  return invalidOption(
    problem,
    `Match by a function, or by the value of ${[...FIELD_TYPES.keys()].join(', ')}.`,
  );
}

/** A misspelt field would match nothing, and a test that expects no such call would pass. */
function conditionOn(field: string, value: unknown, { isNamed, contexts }: Vocabulary): Condition {
  const type = FIELD_TYPES.get(field);
  if (type !== typeof value)
    throw badMatch(type ? `a call's ${field} is a ${type}` : `a call has no field ${JSON.stringify(field)}`);
  const text = String(value);
  if (field === 'context' && !contexts().includes(text))
    throw invalidOption(
      `this proxy serves no context ${JSON.stringify(text)}`,
      `Give one of ${contexts().join(', ')}.`,
    );
  if (field === 'resource' && text) return (call) => call.resource === text || isNamed(call, text);
  if (field === 'verb' && !VERB.test(text)) throw badMatch(`no call has the verb ${JSON.stringify(text)}`);
  if (field === 'verb') return ({ verb }) => verb === text.toLowerCase();
  if (field === 'method') return ({ method }) => method === text.toUpperCase();
  if (field === 'caller') return ({ caller }) => caller === text || caller.startsWith(`${text}/`);
  return (call) => Reflect.get(call, field) === value;
}

/** A call matches when it meets them all. */
export function conditionsOf(match: CallMatch, vocabulary: Vocabulary): Condition[] {
  if (typeof match === 'function') return [match];
  if (!isMapping(match)) throw badMatch(`${inspect(match)} is no match for a call`);
  if (match.resource && /^p(os|u)t$/i.test(String(match.verb)))
    throw badMatch('for a resource, a POST has the verb create and a PUT the verb update');
  return Object.entries(match)
    .filter(([, value]) => value !== undefined)
    .map(([field, value]) => conditionOn(field, value, vocabulary));
}
