import * as v from 'valibot';
import { parse } from 'yaml';
import type { ApiRequest } from './handler.js';
import { mediaType } from './headers.js';
import { parseProtobufObject, PROTOBUF } from './protobuf.js';
import { queryValues, splitTarget } from './request-target.js';

/** The field's number in `metav1.DeleteOptions`. */
export const DELETE_OPTIONS_DRY_RUN = 5;

const DryRunOptions = v.object({ dryRun: v.pipe(v.array(v.string()), v.nonEmpty()) });

/** When a DELETE has a body, the server reads its options there and ignores the query. */
export function asksForDryRun({ method, target, headers, body }: ApiRequest): boolean {
  if (method !== 'DELETE' || !Buffer.isBuffer(body) || body.length === 0)
    return queryValues(splitTarget(target).query, 'dryRun').length > 0;
  try {
    return mediaType(headers) === PROTOBUF
      ? parseProtobufObject(body).object.all(DELETE_OPTIONS_DRY_RUN).length > 0
      : v.is(DryRunOptions, parse(body.toString(), { logLevel: 'error' }));
  } catch {
    return false;
  }
}
