// Tells what a write changes. Most that operators send change nothing, and their number varies.
import * as v from 'valibot';
import { decompressed, readBody } from '../../kube/body.js';
import { groupVersionPath } from '../../kube/discovery.js';
import type { ApiResponse } from '../../kube/handler.js';
import { withHeader } from '../../kube/headers.js';
import { objectName } from '../../kube/object-name.js';
import { isBookkeeping } from '../state/bookkeeping.js';
import { changedPaths } from '../state/fields.js';
import { Stored } from '../state/life.js';
import type { Passing } from '../tap.js';
import type { Target } from '../trial.js';

export interface Effect {
  readonly target: Target;
  /** The empty path stands for a creation or a deletion. */
  readonly paths: readonly string[];
}

export function pathOf({ request, target }: Passing, name = target.name): string {
  const scope = target.namespace && `/namespaces/${target.namespace}`;
  return `${groupVersionPath(target.group, request.info.version)}${scope}/${target.resource}/${encodeURIComponent(name)}`;
}

async function read(call: Passing, name: string): Promise<Stored | undefined> {
  return name ? call.cluster.client.find(pathOf(call, name), Stored).catch(() => undefined) : undefined;
}

function effectOf(
  { target }: Passing,
  before: Stored | undefined,
  after: Stored | undefined,
): Effect | undefined {
  const object = after ?? before;
  if (!object) return target.verb === 'deletecollection' ? { target, paths: [''] } : undefined;
  if (isBookkeeping(target, object)) return undefined;
  const { name, generateName } = object.metadata;
  const paths = before && after ? changedPaths(target, before, after) : [''];
  return paths.length > 0 ? { target: { ...target, name, generateName }, paths } : undefined;
}

/** Carries the write out. */
export async function perform(call: Passing): Promise<{ response: ApiResponse; effect: Effect | undefined }> {
  const { request, target, next } = call;
  const before = await read(call, target.name);
  const answer = await next(request);
  const response = { ...answer, body: await readBody(answer.body) };
  if (response.status >= 300) return { response, effect: undefined };
  const name = target.verb === 'create' && !target.name ? objectName(response, response.body) : target.name;
  return { response, effect: effectOf(call, before, await read(call, name)) };
}

/** What the write would change, by a dry run. */
export async function foresee(call: Passing): Promise<Effect | undefined> {
  const { request, target, next } = call;
  const before = await read(call, target.name);
  // A deletion with a body pays no heed to a dry run in its query.
  if (target.verb.startsWith('delete') || !['', 'status'].includes(target.subresource))
    return before?.metadata.deletionTimestamp ? undefined : effectOf(call, before, undefined);
  const answer = await next({
    ...request,
    target: `${request.target}${request.target.includes('?') ? '&' : '?'}dryRun=All`,
    headers: withHeader(request.headers, 'accept', 'application/json'),
  });
  const body = decompressed(answer, await readBody(answer.body));
  if (answer.status >= 300) return undefined;
  const { metadata, ...rest } = v.parse(
    v.looseObject({ metadata: v.looseObject({}) }),
    JSON.parse(body.toString()),
  );
  const after = v.safeParse(Stored, { ...rest, metadata: { uid: '', resourceVersion: '', ...metadata } });
  return after.success ? effectOf(call, before, after.output) : undefined;
}
