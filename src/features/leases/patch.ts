import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { parseYamlBody } from '../../base/files/yaml.js';
import { isMapping } from '../../base/mapping.js';
import { Lease } from '../../kube/lease.js';

const Operations = v.array(
  v.object({
    op: v.picklist(['add', 'replace', 'remove']),
    path: v.string(),
    value: v.optional(v.unknown()),
  }),
);

function merged(object: unknown, patch: unknown): unknown {
  if (!isMapping(patch)) return patch;
  const entries = new Map(Object.entries(isMapping(object) ? object : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) entries.delete(key);
    else entries.set(key, merged(entries.get(key), value));
  }
  return Object.fromEntries(entries);
}

/** An election touches no list, so each of a JSON patch's operations can be said as a merge. */
function asMerge({ path, value = null }: v.InferOutput<typeof Operations>[number]): unknown {
  const keys = path.split('/').slice(1);
  return keys.reduceRight<unknown>(
    (inner, key) => ({ [key.replaceAll('~1', '/').replaceAll('~0', '~')]: inner }),
    value,
  );
}

/** The Lease after a patch of any type, or nothing if that is no Lease. */
export function patched(lease: Lease, body: Buffer, mediaType: string): Lease | undefined {
  return attempt(() => {
    const patch = parseYamlBody(body);
    const merges =
      mediaType === 'application/json-patch+json' ? v.parse(Operations, patch).map(asMerge) : [patch];
    return v.parse(Lease, merges.reduce(merged, lease));
  });
}
