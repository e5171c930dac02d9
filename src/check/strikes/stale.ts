import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import * as v from 'valibot';
import { ignore } from '../../base/ignore.js';
import { readBody, withBody } from '../../kube/body.js';
import { json } from '../../kube/codec/json.js';
import { codecOf } from '../../kube/codec/watch.js';
import type { ApiRequest, ApiResponse } from '../../kube/handler.js';
import { withHeader } from '../../kube/headers.js';
import { splitTarget } from '../../kube/request-target.js';
import { addressKey, collectionKey } from '../state/life.js';
import { allowsOldData, type Passing } from '../tap.js';
import { placeOf, type Trial } from '../trial.js';
import { type PastVersion, pastVersions } from './past.js';
import type { Stage, Strike } from './strike.js';
import { Valve } from './valve.js';

const List = v.object({ apiVersion: v.string(), kind: v.string(), items: v.array(v.looseObject({})) });

function withQuery({ target }: ApiRequest, changes: Readonly<Record<string, string | undefined>>): string {
  const { path, query } = splitTarget(target);
  const parameters = new URLSearchParams(query);
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) parameters.delete(name);
    else parameters.set(name, value);
  }
  return `${path}?${parameters.toString()}`;
}

/** A server's cache takes no limit, and neither may the list that stands in for it. */
const exactly = (resourceVersion: string) => ({
  resourceVersion,
  resourceVersionMatch: 'Exact',
  limit: undefined,
});

async function oldItems({ cluster }: Passing, target: string): Promise<Buffer[]> {
  const { apiVersion, kind, items } = await cluster.client.json('GET', target, List);
  return items.map((item) =>
    Buffer.from(JSON.stringify({ apiVersion, kind: kind.replace(/List$/, ''), ...item })),
  );
}

/** The list of that time. What has been created since is in it too, so that nothing but old versions misleads. */
async function oldList({ request, next }: Passing, version: string): Promise<ApiResponse> {
  const listAt = (target: string) =>
    next({ ...request, target, headers: withHeader(request.headers, 'accept-encoding', 'identity') });
  const [old, now] = await Promise.all([
    listAt(withQuery(request, exactly(version))),
    listAt(request.target),
  ]);
  const [oldBody, body] = await Promise.all([readBody(old.body, Infinity), readBody(now.body, Infinity)]);
  if (old.status !== 200 || now.status !== 200) return { ...old, body: oldBody };
  const [then, present] = [codecOf(old.headers).readList(oldBody), codecOf(now.headers).readList(body)];
  const known = new Set(then.items.map(placeOf));
  const items = [...then.items, ...present.items.filter((item) => !known.has(placeOf(item)))];
  return withBody(old, Buffer.concat(then.write(items, then.meta)));
}

/** A watch from version 0 begins with the objects that the server's cache holds. */
async function oldWatch(call: Passing, version: string, valve: Valve): Promise<ApiResponse> {
  const { request, next } = call;
  const notForLists = { watch: undefined, allowWatchBookmarks: undefined, timeoutSeconds: undefined };
  const items = await oldItems(call, withQuery(request, { ...exactly(version), ...notForLists }));
  const headers = withHeader(
    withHeader(request.headers, 'accept', json.mediaType),
    'accept-encoding',
    'identity',
  );
  const since = valve.fit(
    await next({ ...request, headers, target: withQuery(request, { resourceVersion: version }) }),
  );
  if (since.status !== 200) return since;
  const body = new PassThrough();
  for (const item of items) body.write(Buffer.concat(json.writeEvent('ADDED', [item])));
  pipeline(since.body, body).catch(ignore);
  return { ...since, body };
}

/**
 * Restarts the operator at the end of a step, and answers it as an API server would that is behind. No object is
 * forged: etcd gives the list of that time, and the watch that follows replays what happened since.
 */
export function strikeStale(trial: Trial, stage: Stage): Strike {
  const { world, names } = stage;
  const valve = new Valve();
  let shown: PastVersion | undefined;

  async function answer(call: Passing, { object, life }: PastVersion): Promise<ApiResponse | undefined> {
    const { request, target } = call;
    const version = object.metadata.resourceVersion;
    if (!allowsOldData(request) || request.upgrade) return undefined;
    if (target.verb === 'list') return oldList(call, version);
    if (target.verb === 'watch') return oldWatch(call, version, valve);
    if (target.verb !== 'get' || target.subresource || addressKey(target) !== addressKey(life))
      return undefined;
    const collection = splitTarget(request.target).path.replace(/\/[^/]+$/, '');
    const query = `fieldSelector=metadata.name%3D${life.name}&resourceVersion=${version}&resourceVersionMatch=Exact`;
    const [body] = await oldItems(call, `${collection}?${query}`);
    return body && { status: 200, headers: ['Content-Type', json.mediaType], body };
  }

  function close(): void {
    shown = undefined;
    valve.open();
  }

  return {
    close,
    async intercept(call) {
      const { request, target, next } = call;
      if (!shown || collectionKey(target) !== collectionKey(trial.target)) return next(request);
      const old = await answer(call, shown);
      if (old && old.status < 300) stage.onStruck();
      return (
        old ?? (target.verb === 'watch' && stage.hasStruck() ? valve.fit(await next(request)) : next(request))
      );
    },
    async around(step, command) {
      const outcome = await command();
      if (step !== trial.step) return outcome;
      await stage.settle();
      const lives = world.lives.filter((life) => names.keyOf(life) === addressKey(trial.target));
      shown = pastVersions(lives, step).find(
        ({ label, occurrence }) => label === trial.version && occurrence === trial.occurrence,
      );
      if (!shown) return outcome;
      valve.close();
      await stage.crash();
      await stage.letItAct();
      close();
      return outcome;
    },
  };
}
