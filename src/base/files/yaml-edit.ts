import { dump, loadAll } from 'js-yaml';
import { attempt } from '../attempt.js';
import { KdevproxyError } from '../errors.js';
import { isMapping } from '../mapping.js';
import { SCHEMAS } from './yaml-schemas.js';
import { parseYaml, type YamlFileKind } from './yaml.js';

/** Keys of mappings and indexes of lists, from a document's root. */
export type YamlPath = readonly (string | number)[];

/** A value and its place in the text. A mapping's children are its keys and values in turn. */
interface Node {
  readonly start: number;
  end: number;
  value?: unknown;
  readonly children: Node[];
}

/** The first document that is a mapping. A mistake in the text is for `parseYaml` to name. */
function rootOf(text: string): Node | undefined {
  const open: Node[] = [{ start: 0, end: 0, children: [] }];
  attempt(() =>
    loadAll(text, null, {
      schema: SCHEMAS.failsafe,
      json: true,
      listener(event, { position, result }) {
        if (event === 'open') return void open.push({ start: position, end: position, children: [] });
        const node = Object.assign(open.pop()!, { end: position, value: result as unknown });
        // The parser first tries a value as the key of a mapping, and so reports it twice.
        const inner = node.children.length === 1 && node.children[0]!.value === result && node.children[0];
        open.at(-1)!.children.push(inner || node);
      },
    }),
  );
  return open[0]!.children.find(({ value }) => isMapping(value));
}

function pairsOf(text: string, { children, value }: Node): { key: Node; item: Node }[] {
  const isKey = ({ end }: Node) => /^[ \t]*:/.test(text.slice(end, end + 100));
  if (!isMapping(value)) return [];
  return children.flatMap((key, index) => (isKey(key) ? [{ key, item: children[index + 1]! }] : []));
}

/** The path of each key that its mapping has had before. */
export function repeatedKeys(text: string, node = rootOf(text)): string[][] {
  const seen = new Set<string>();
  if (Array.isArray(node?.value)) return node.children.flatMap((item) => repeatedKeys(text, item));
  return (node ? pairsOf(text, node) : []).flatMap(({ key, item }) => {
    const name = String(key.value);
    const own = seen.has(name) || !seen.add(name) ? [[name]] : [];
    return [...own, ...repeatedKeys(text, item).map((path) => [name, ...path])];
  });
}

const nested = (path: YamlPath, value: unknown) =>
  path.reduceRight((inner, key) => ({ [key]: inner }), value);

function edited(text: string, node: Node | undefined, path: YamlPath, value: string, isRoot = false): string {
  const [name, ...rest] = path;
  if (typeof name === 'number') return edited(text, node?.children[name], rest, value);
  const pairs = node ? pairsOf(text, node) : [];
  const pair = pairs.findLast(({ key }) => key.value === name);
  const inner = pair?.item.value;
  const isFilled = typeof inner === 'object' && !!inner && Object.keys(inner).length > 0;
  if (pair && rest.length > 0 && isFilled) return edited(text, pair.item, rest, value);

  const lineEnd = text.includes('\r\n') ? '\r\n' : '\n';
  const splice = (start: number, end: number, added: string) =>
    text.slice(0, start) + added.replaceAll('\n', lineEnd) + text.slice(end);
  const first = pairs[0]?.key.start ?? node?.end ?? 0;
  const isFlow = !!node && /^[^#\n]*\{/m.test(text.slice(node.start, first));
  const margin = `\n${/[^\r\n]*$/.exec(text.slice(Math.max(0, first - 200), first))![0].replace(/./g, ' ')}`;
  const block = (keys: YamlPath) => dump(nested(keys, value), { lineWidth: -1 }).trimEnd();
  if (pair) {
    const { key, item } = pair;
    const isEmpty = item.value === null;
    const end = isEmpty ? text.indexOf(':', key.end) + 1 : text.slice(0, item.end).trimEnd().length;
    const isInline = isFlow || rest.length === 0;
    const written = isInline ? ` ${JSON.stringify(nested(rest, value))}` : `\n${block(rest)}`;
    return splice(key.end, end, `:${written.replaceAll('\n', `${margin}  `)}`);
  }
  if (isFlow) {
    const inside = pairs.length > 0 ? first : text.indexOf('{', node.start) + 1;
    const entry = JSON.stringify(nested(path, value)).slice(1, -1);
    return splice(inside, inside, pairs.length > 0 ? `${entry}, ` : entry);
  }
  if (!isRoot) return splice(first, first, `${block(path)}\n`.replaceAll('\n', margin));
  const end = node?.end ?? text.length;
  const gap = /(^|[\r\n])$/.test(text.slice(0, end).slice(-1)) ? '' : '\n';
  return splice(end, end, `${gap + `\n${block(path)}`.replaceAll('\n', margin).slice(1)}\n`);
}

/** The text with `value` at `path`. It is changed in place, so that comments and layout stay. */
export function setInYaml(
  text: string,
  path: YamlPath,
  value: string,
  file: string,
  kind: YamlFileKind,
): string {
  const read = (source: string) =>
    path.reduce<unknown>(
      (inner, key) => (typeof inner === 'object' && inner ? Reflect.get(inner, key) : undefined),
      parseYaml(source, file, kind).find(isMapping),
    );
  if (read(text) === value) return text;
  const result = edited(text, rootOf(text), path, value, true);
  if (attempt(() => read(result)) === value) return result;
  throw new KdevproxyError(kind.code, `${path.join('.')} in ${file} cannot be updated in place`, {
    hint: 'Write that part of the file as a plain mapping, without aliases.',
  });
}
