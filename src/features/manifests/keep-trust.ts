import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { readBody } from '../../kube/body.js';
import type { Handler, Layer } from '../../kube/handler.js';
import { withHeader, withoutHeaders } from '../../kube/headers.js';
import type { RequestInfo } from '../../kube/request-info.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import { ClientConfig, localHostOf } from '../../kube/webhooks.js';
import { conversionOf } from './conversion.js';
import type { Plan } from './plan.js';

/** The dry run's managers would make a change of a write that is none. */
const WithoutManagers = v.looseObject({
  metadata: v.looseObject({ managedFields: v.fallback(v.undefined(), undefined) }),
});

function changesCaller(
  { verb, resource, subresource, name }: RequestInfo,
  { webhooks, crds }: Plan,
): boolean {
  if ((verb !== 'update' && verb !== 'patch') || subresource) return false;
  const converted = crds.map(({ object }) => object).filter(({ spec }) => conversionOf(spec));
  return [...webhooks, ...converted].some(
    ({ kind, metadata }) => `${kind.toLowerCase()}s` === resource && metadata.name === name,
  );
}

/** The object in `json`, with `ca` added wherever it calls this machine. */
function trusting(json: string, ca: string): unknown {
  return JSON.parse(json, (key, value: unknown) => {
    if (key !== 'clientConfig' || !v.is(ClientConfig, value) || !localHostOf(value)) return value;
    const bundle = typeof value.caBundle === 'string' ? atob(value.caBundle) : '';
    return bundle.includes(ca) ? value : { ...value, caBundle: btoa(ca + bundle) };
  });
}

/**
 * An operator that makes its own certificate writes its authority over ours, yet serves the files that we mount.
 * To mend that afterwards would only make it write again, so ours is added on the way. A dry run tells what the
 * write would store, whatever its encoding or kind of patch. `store` is our own way to the cluster.
 */
export function keepingTrust(currentPlan: () => Plan | undefined, store: Handler): Layer {
  return (next) => async (given) => {
    const plan = currentPlan();
    const ca = plan?.certs?.ca;
    if (!ca || !changesCaller(given.info, plan)) return next(given);
    const { path, query } = splitTarget(given.target);
    if (queryValues(query, 'dryRun').length > 0) return next(given);

    const request = { ...given, body: await readBody(given.body), streamLength: undefined };
    const headers = withoutHeaders(request.headers, (name) => /^accept(-encoding)?$/.test(name));
    const rehearsal = await next({ ...request, headers, target: `${path}?dryRun=All&${query}` });
    const json = (await readBody(rehearsal.body)).toString();
    const mended = rehearsal.status === 200 && trusting(json, ca);
    if (!mended || isDeepStrictEqual(mended, JSON.parse(json))) return next(request);
    return store({
      ...request,
      method: 'PUT',
      target: path,
      info: { ...request.info, verb: 'update' },
      headers: withHeader(request.headers, 'content-type', 'application/json'),
      body: Buffer.from(JSON.stringify(v.parse(WithoutManagers, mended))),
    });
  };
}
