import { attempt } from '../../base/attempt.js';
import { withValueAt } from '../../kube/json-parts.js';
import { describeDraft, type Draft, fieldsOf } from './mark.js';

/**
 * Splices the mark into the bytes. Parsing and writing the body again would round large integers,
 * reorder keys and hide the duplicate keys that strict validation refuses. Nothing if it is not JSON.
 */
export function jsonDraft(body: Buffer): Draft | undefined {
  const object = attempt((): unknown => JSON.parse(body.toString()));
  if (object === undefined) return undefined;
  return {
    ...describeDraft(object),
    marked: (mark) => fieldsOf(mark).reduce((json, { path, value }) => withValueAt(json, path, value), body),
  };
}
