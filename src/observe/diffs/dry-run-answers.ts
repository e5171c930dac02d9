import { asksForDryRun } from '../../kube/dry-run.js';
import type { Layer } from '../../kube/handler.js';
import { headerValue, withHeader } from '../../kube/headers.js';
import { PROTOBUF } from '../../kube/protobuf.js';
import { writesObject } from '../calls/observation.js';

/** A dry run leaves nothing to read back, so its diff needs the answer as JSON. Go's clients accept both. */
export function jsonForDryRuns(isForced: boolean): Layer {
  return (next) => (request) => {
    const accepted = writesObject(request.info)
      ? headerValue(request.headers, 'accept')?.split(/ *, */)
      : undefined;
    const takesBoth =
      accepted?.[0] === PROTOBUF && accepted.some((type) => type === 'application/json' || type === '*/*');
    if (!takesBoth || !(isForced || asksForDryRun(request))) return next(request);
    return next({ ...request, headers: withHeader(request.headers, 'accept', 'application/json') });
  };
}
