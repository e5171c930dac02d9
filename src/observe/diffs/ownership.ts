// Others may write between our look at an object and a write to it. The server notes in `managedFields` who set
// each field, and that tells their changes from the write's own.
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { isMapping } from '../../base/mapping.js';
import type { ApiRequest } from '../../kube/handler.js';
import { headerValue, mediaType } from '../../kube/headers.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import { type Spot, wayTo } from '../hiding/in-object.js';
import { type Difference, differencesOf } from './differences.js';

const text = v.optional(v.string(), '');
const Entry = v.object({ manager: text, operation: text, subresource: text, fieldsV1: v.unknown() });
const Managed = v.object({ metadata: v.object({ managedFields: v.array(Entry) }) });
type Entry = v.InferOutput<typeof Entry>;

function entriesOf(object: object): Entry[] {
  const parsed = v.safeParse(Managed, object);
  return parsed.success ? parsed.output.metadata.managedFields : [];
}

/** In a set of fields, `f:` names a field, `v:` an item by its value, and `k:` an item by some of its fields. */
function setFor(fields: Record<string, unknown>, { step, value }: Spot): unknown {
  if (typeof step === 'string') return fields[`f:${step}`];
  const found = Object.keys(fields).find((key) => {
    const named = attempt((): unknown => JSON.parse(key.slice(2)));
    if (!key.startsWith('k:')) return isDeepStrictEqual(named, value);
    return (
      isMapping(named) && isMapping(value) && Object.keys(named).every((name) => named[name] === value[name])
    );
  });
  return found && fields[found];
}

/** How many steps of the way an entry names. One that names a value as a whole has all that is in it. */
function reachOf({ fieldsV1 }: Entry, way: readonly Spot[]): number {
  let fields = fieldsV1;
  for (const [steps, spot] of way.entries()) {
    if (!isMapping(fields)) return 0;
    if (Object.keys(fields).length === 0) return steps;
    fields = setFor(fields, spot);
  }
  return fields ? way.length : 0;
}

function ownersOf(spot: Spot, entries: readonly Entry[]): Entry[] {
  const way = wayTo(spot).slice(1);
  const reaches = entries.map((entry) => reachOf(entry, way));
  const deepest = Math.max(1, ...reaches);
  return entries.filter((_, at) => reaches[at] === deepest);
}

/**
 * What `request` changed. With `isOneStep`, a single write lies between the two objects: this one, or else
 * someone else's, whose version the server gave back because this one changed nothing.
 */
export function ownDifferences(
  request: ApiRequest,
  before: object,
  after: object,
  isOneStep: boolean,
): Difference[] {
  const all = differencesOf(before, after);
  const { headers, target, info } = request;
  const [stated] = queryValues(splitTarget(target).query, 'fieldManager');
  const manager = stated || headerValue(headers, 'user-agent')?.split('/', 1)[0];
  const operation = mediaType(headers).startsWith('application/apply-patch') ? 'Apply' : 'Update';
  const isOurs = (entry: Entry) =>
    entry.manager === manager && entry.operation === operation && entry.subresource === info.subresource;
  const [old, now] = [entriesOf(before), entriesOf(after)];
  // A gateway may have replaced the User-Agent, and then the server knows the writer by another name.
  if (!stated && ![...old, ...now].some((entry) => entry.manager === manager)) return all;

  /** An apply removes only its own fields. Any other write can remove what it can reach. */
  const mayRemove = ({ subresource }: Entry) =>
    operation === 'Update' && (subresource === 'status') === (info.subresource === 'status');
  const authors = all.map((difference) => {
    if (difference.isOrder) return 'unknown';
    const owners = difference.after ? ownersOf(difference.after, now) : ownersOf(difference.before!, old);
    if (owners.some(isOurs)) return 'this write';
    return owners.length === 0 || (!difference.after && owners.some(mayRemove)) ? 'unknown' : 'another';
  });
  if (!isOneStep) return all.filter((_, at) => authors[at] !== 'another');
  const hasLeftMark =
    authors.includes('this write') || !isDeepStrictEqual(old.filter(isOurs), now.filter(isOurs));
  return hasLeftMark || !authors.includes('another') ? all : [];
}
