import * as v from 'valibot';
import { explain } from '../../base/errors.js';
import { yamlSafeJson } from '../../base/files/yaml-json.js';
import { parseYamlBody } from '../../base/files/yaml.js';
import { readBody } from '../../kube/body.js';
import type { KubeClient } from '../../kube/client.js';
import { BUILT_IN_GROUP } from '../../kube/discovery.js';
import { DELETE_OPTIONS_DRY_RUN } from '../../kube/dry-run.js';
import type { ApiRequest, Layer } from '../../kube/handler.js';
import { mediaType, withHeader } from '../../kube/headers.js';
import { parseProtobufObject, PROTOBUF } from '../../kube/protobuf.js';
import { isWrite, type RequestInfo } from '../../kube/request-info.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import { statusResponse } from '../../kube/status.js';
import { cannotDryRun } from './fence.js';

/** The server ignores `dryRun` on others: `serviceaccounts/token`, for one, issues a real token. */
const SUBRESOURCES = new Set([
  '',
  'status',
  'scale',
  'eviction',
  'binding',
  'finalize',
  'approval',
  'ephemeralcontainers',
  'resize',
]);

/** Past 10,000, Go's parser drops the whole query, and `dryRun` with it. */
const MAX_PARAMETERS = 1000;

const ApiService = v.object({ spec: v.optional(v.object({ service: v.nullish(v.unknown()) })) });

/** Ours comes first, where nothing that follows can hide it. */
export function withDryRunQuery(target: string): string {
  const { path, query } = splitTarget(target);
  const others = query.split('&').filter((pair) => pair && queryValues(pair, 'dryRun').length === 0);
  if (others.length > MAX_PARAMETERS) throw new Error(`it has more than ${MAX_PARAMETERS} query parameters`);
  return `${path}?${['dryRun=All', ...others].join('&')}`;
}

function textOptions(type: string, body: Buffer): object {
  const isYaml = type === 'application/yaml';
  if (!isYaml && type !== '' && type !== 'application/json') throw new Error(`it is ${type}`);
  const options: unknown = isYaml ? parseYamlBody(body) : JSON.parse(body.toString());
  if (typeof options !== 'object' || Array.isArray(options)) throw new Error('it is not an object');
  return options ?? {};
}

/** When a DELETE has a body, the server reads its options there and ignores the query. */
function withDryRunBody(request: ApiRequest, body: Buffer): ApiRequest {
  if (body.length === 0) return { ...request, body: undefined };
  const type = mediaType(request.headers);
  const sending = (contentType: string, bytes: Buffer) => ({
    ...request,
    headers: withHeader(request.headers, 'content-type', contentType),
    body: bytes,
  });
  try {
    if (type !== PROTOBUF)
      return sending(
        'application/json',
        Buffer.from(yamlSafeJson({ ...textOptions(type, body), dryRun: ['All'] })),
      );
    const { object, rewrap } = parseProtobufObject(body);
    return sending(PROTOBUF, rewrap(object.with(DELETE_OPTIONS_DRY_RUN, 'All')));
  } catch (cause) {
    throw new Error('its body is not DeleteOptions in JSON, YAML or protobuf', { cause });
  }
}

/** Turns every write into one that the server validates and does not store. It expects the fence before it. */
export function dryRun(client: KubeClient): Layer {
  const servedLocally = new Set<string>();

  /** An aggregated API is someone's own program, which may store what it is told to dry-run. */
  async function checkServer({ group, version }: RequestInfo): Promise<void> {
    const name = `${version}.${group}`;
    if (BUILT_IN_GROUP.test(group) || servedLocally.has(name)) return;
    const service = await client
      .find(`/apis/apiregistration.k8s.io/v1/apiservices/${encodeURIComponent(name)}`, ApiService)
      .catch((cause: unknown) => {
        throw new Error(`it is not known whether its API honours dry runs (${explain(cause)})`, { cause });
      });
    if (service?.spec?.service)
      throw new Error('its API is served by an extension, which may ignore dry runs');
    if (service) servedLocally.add(name);
  }

  async function rehearsal(request: ApiRequest, body: Buffer | undefined): Promise<ApiRequest> {
    if (!SUBRESOURCES.has(request.info.subresource)) throw new Error('the server cannot dry-run it');
    await checkServer(request.info);
    const marked = { ...request, target: withDryRunQuery(request.target) };
    return body ? withDryRunBody(marked, body) : marked;
  }

  return (next) => async (request) => {
    if (!isWrite(request.info)) return next(request);
    const body = request.method === 'DELETE' ? await readBody(request.body) : undefined;
    return rehearsal(request, body).then(next, (error: unknown) =>
      statusResponse(403, cannotDryRun(request.info, explain(error))),
    );
  };
}
