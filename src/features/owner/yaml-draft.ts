import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Node,
  Pair,
  Scalar,
  visit,
  YAMLMap,
} from 'yaml';
import { parseYamlDocuments } from '../../base/files/yaml-documents.js';
import type { YamlFileKind } from '../../base/files/yaml.js';
import { MAX_OBJECT_BYTES } from '../../kube/body.js';
import { describeDraft, type Draft, fieldsOf } from './mark.js';
import { writeYaml } from './yaml-writer.js';

/**
 * The server reads YAML 1.1 in its own way: `yes`, `0644`, `1e3`. The failsafe schema interprets no
 * scalar, so each is written back as it was spelled, and means to the server what it meant before.
 */
const BODY: YamlFileKind = {
  noun: 'request',
  code: 'INVALID_FILE',
  maxBytes: MAX_OBJECT_BYTES,
  allowDuplicateKeys: true,
  firstDocumentOnly: true,
  schema: 'failsafe',
};
const NULL = /^(|~|null|Null|NULL)$/;

/** About what a node takes in memory, beside its text. */
const NODE_BYTES = 64;

function weigh(root: Node): number {
  let bytes = 0;
  visit(root, {
    Node: (_key, node) => void (bytes += NODE_BYTES + (isScalar(node) ? (node.source?.length ?? 0) : 0)),
  });
  return bytes;
}

/** Copies what aliases point at, so that marking the object does not mark a pod template too. */
function expandAliases(document: Document): void {
  const anchored = new Map<string, unknown>();
  let copiedBytes = 0;
  visit(document, {
    Node(_key, node, ancestors) {
      if (!isAlias(node)) {
        if (node.anchor) anchored.set(node.anchor, node);
        delete node.anchor;
        return undefined;
      }
      const original = anchored.get(node.source);
      if (!isNode(original) || ancestors.includes(original))
        throw new Error('an alias is undefined or circular');
      copiedBytes += weigh(original);
      if (copiedBytes > MAX_OBJECT_BYTES) throw new Error('its aliases expand too far');
      const copy = original.clone();
      return isNode(copy) ? copy : undefined;
    },
  });
}

const isMergeKey = (key: unknown) => isScalar(key) && key.source === '<<' && key.type === Scalar.PLAIN;

/** The pair that gives a key its value: the map's last, or else one that `<<` merges in. */
function findPair(map: YAMLMap, name: string): Pair | undefined {
  const merged = map.items
    .filter(({ key }) => isMergeKey(key))
    .flatMap(({ value }) => (isSeq(value) ? value.items : [value]));
  return (
    map.items.findLast(({ key }) => isScalar(key) && key.value === name) ??
    merged.map((source) => (isMap(source) ? findPair(source, name) : undefined)).find(Boolean)
  );
}

function setAt(node: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  const map = isMap(node) ? node : new YAMLMap();
  const pair = findPair(map, key);
  if (pair) pair.value = setAt(pair.value, rest, value);
  else map.items.unshift(new Pair(new Scalar(key), setAt(undefined, rest, value)));
  return map;
}

/** Like the server, it reads only the first document. */
export function yamlDraft(body: Buffer): Draft {
  // YAML 1.1 has more line breaks than our parser knows. These two become a line feed; the others have no equal.
  const text = new TextDecoder('utf-8', { fatal: true }).decode(body).replace(/\r\n?|\x85/g, '\n');
  if (/[\u2028\u2029]/.test(text)) throw new Error('it has U+2028 or U+2029 without an escape');
  const [document] = parseYamlDocuments(text, 'body', BODY);
  if (!document || !isMap(document.contents)) throw new Error('it is not an object');
  expandAliases(document);
  const reviver = (_key: unknown, value: unknown) =>
    typeof value === 'string' && NULL.test(value) ? null : value;
  const node = findPair(document.contents, 'metadata')?.value;
  const metadata: unknown = isNode(node) ? node.toJS(document, { reviver }) : null;
  return {
    ...describeDraft({ metadata }),
    marked(mark) {
      for (const { path, value } of fieldsOf(mark))
        setAt(document.contents, path, document.createNode(value));
      return Buffer.from(writeYaml(document.contents));
    },
  };
}
