import * as v from 'valibot';
import { parseYamlBody } from '../base/files/yaml.js';
import type { ApiRequest } from './handler.js';
import { mediaType } from './headers.js';
import { parseProtobufObject, PROTOBUF } from './protobuf.js';
import { queryValues, splitTarget } from './request-target.js';

/** The field's number in `metav1.DeleteOptions`. */
export const DELETE_OPTIONS_DRY_RUN = 5;
const EVICTION_DELETE_OPTIONS = 2;

const DryRunOptions = v.object({ dryRun: v.pipe(v.array(v.string()), v.nonEmpty()) });
const DryRunEviction = v.object({ deleteOptions: DryRunOptions });

export const isEviction = ({ method, info }: ApiRequest): boolean =>
  method === 'POST' && info.subresource === 'eviction';

function bodyAsks(request: ApiRequest, body: Buffer): boolean {
  try {
    if (mediaType(request.headers) !== PROTOBUF)
      return v.is(isEviction(request) ? DryRunEviction : DryRunOptions, parseYamlBody(body));
    const { object } = parseProtobufObject(body);
    const options = isEviction(request) ? object.message(EVICTION_DELETE_OPTIONS) : object;
    return options.all(DELETE_OPTIONS_DRY_RUN).length > 0;
  } catch {
    return false;
  }
}

/** When a DELETE has a body, the server reads its options there and ignores the query. For an eviction either counts. */
export function asksForDryRun(request: ApiRequest): boolean {
  const { method, target, body } = request;
  const hasBody = Buffer.isBuffer(body) && body.length > 0;
  if (hasBody && method === 'DELETE') return bodyAsks(request, body);
  const queryAsks = queryValues(splitTarget(target).query, 'dryRun').length > 0;
  return queryAsks || (hasBody && isEviction(request) && bodyAsks(request, body));
}
