import { isMap, isNode, isScalar, isSeq, Scalar } from 'yaml';
import { yamlSafeJson } from '../../base/files/yaml-json.js';

/** Covers every spelling of a number, a boolean and null, and the merge key. All else is text. */
const MAY_BE_TYPED = /^(?:[-+]?[\w.][\w.+-]*|~|<<)$/;

function writeScalar({ type, source, value, tag }: Scalar): string {
  const text = source ?? String(value);
  if (type !== Scalar.PLAIN) return yamlSafeJson(text);
  if (text === '' && !tag) return '~';
  return MAY_BE_TYPED.test(text) ? text : yamlSafeJson(text);
}

function writeContent(node: unknown): string {
  if (isScalar(node)) return writeScalar(node);
  if (isSeq(node)) return `[${node.items.map(writeYaml).join(',')}]`;
  if (!isMap(node)) return '~';
  return `{${node.items.map(({ key, value }) => `${writeYaml(key)}: ${writeYaml(value)}`).join(',')}}`;
}

/**
 * Writes a tree without aliases so that the API server reads each scalar as it would have read the
 * original. The library's own writer follows YAML 1.2, and some of its output means something else in 1.1.
 */
export function writeYaml(node: unknown): string {
  const tag = isNode(node) && node.tag ? `!<${encodeURI(node.tag)}> ` : '';
  return tag + writeContent(node);
}
