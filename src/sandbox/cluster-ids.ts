import { invalidOption } from '../base/errors.js';
import { isClusterId, MANAGEMENT_ID } from '../cluster/rancher/cluster-id.js';

const DEFAULT_ID = 'c-m-sandbox';
const MAX_CLUSTERS = 32;

/** Checks the `clusters` option, which may come from a caller without types. */
export function downstreamIds(wanted: unknown = []): string[] {
  if (!Array.isArray(wanted) || !wanted.every((id) => typeof id === 'string')) {
    throw invalidOption(
      "the sandbox's clusters must be a list of ids",
      "Write it as ['c-m-east', 'c-m-west'].",
    );
  }
  if (wanted.length > MAX_CLUSTERS) {
    const message = `a sandbox has at most ${MAX_CLUSTERS} downstream clusters, not ${wanted.length}`;
    throw invalidOption(message, 'Ask for fewer: each is an API server of about 300 MB.');
  }
  for (const [index, id] of wanted.entries()) {
    if (!isClusterId(id)) {
      const hint = 'An id is one segment of a URL path, such as c-m-east.';
      throw invalidOption(`${JSON.stringify(id)} is not a cluster id`, hint);
    }
    if (id === MANAGEMENT_ID) {
      const hint = 'Every sandbox has it already: name only the downstream clusters.';
      throw invalidOption(`"${id}" is the id of the management cluster`, hint);
    }
    if (wanted.indexOf(id) < index)
      throw invalidOption(`the cluster "${id}" is named twice`, 'Name each one once.');
  }
  return wanted.length > 0 ? [...wanted] : [DEFAULT_ID];
}
