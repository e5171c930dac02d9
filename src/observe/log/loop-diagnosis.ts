import type { WriteDiff } from '../../kube/change.js';
import type { Observation } from '../calls/observation.js';

const NAMED_FIELDS = 5;

/** The fields that changed, most often first. Those that did so once count only if none did more often. */
export function changingFields(diffs: readonly WriteDiff[]): string[] | undefined {
  const compared = diffs.flatMap((each) => ('changes' in each && !each.isNew ? [each.changes] : []));
  if (compared.length === 0) return undefined;
  const counts = new Map<string, number>();
  for (const { path } of compared.flat()) counts.set(path, (counts.get(path) ?? 0) + 1);
  const ranked = [...counts].toSorted(([, a], [, b]) => b - a);
  const repeated = ranked.filter(([, count]) => count > 1);
  return (repeated.length > 0 ? repeated : ranked).map(([path]) => path);
}

export function diagnosis(fields: readonly string[] | undefined, { call, failed }: Observation): string {
  if (!fields) {
    if (failed) return `They fail (${call.status || 'no answer'}), so wait longer between attempts.`;
    return call.verb === 'create' || call.verb === 'delete'
      ? 'It is created and deleted over and over.'
      : 'It could not be read back to see which fields change.';
  }
  if (fields.length === 0) return 'No field changes, so compare before you write.';
  const more = fields.length > NAMED_FIELDS ? ` and ${fields.length - NAMED_FIELDS} more` : '';
  return `Fields that keep changing: ${fields.slice(0, NAMED_FIELDS).join(', ')}${more}`;
}
