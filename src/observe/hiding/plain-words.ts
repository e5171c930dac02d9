// A policy or a kubelet that refuses a call may quote it, in any encoding. So of its message only plain words are
// kept, and none that the call's own values contain.
import { attempt } from '../../base/attempt.js';
import { parseYamlBody } from '../../base/files/yaml.js';
import { isMapping } from '../../base/mapping.js';
import type { ApiRequest } from '../../kube/handler.js';
import { mediaType } from '../../kube/headers.js';
import { OBJECT, OBJECT_META, parseProtobufObject, PROTOBUF } from '../../kube/protobuf.js';
import { splitTarget } from '../../kube/request-target.js';

/** The numbers of the fields in `core/v1.Secret`. */
const SECRET = { data: 2, stringData: 4 };
/** It repeats the other values, among words such as `Secret` and `name`. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** A word, a label's key such as `example.com/cost-center`, or a small number. */
const PLAIN = /^(?:[A-Za-z][a-z]{0,19}(?:['./-][a-z]{1,20}){0,5}|\d{1,3})$/;
/** A shorter word is part of almost any value. */
const TELLING_LETTERS = 4;

function textsIn(value: unknown): string[] {
  if (typeof value !== 'object' || !value) return [String(value)];
  return Object.entries(value).flatMap(([name, each]) => (name === LAST_APPLIED ? [] : textsIn(each)));
}

function valuesIn(body: Buffer, type: string): unknown {
  if (type === PROTOBUF) {
    const { object } = parseProtobufObject(body);
    const metadata = object.message(OBJECT.metadata);
    const maps = [object.map(SECRET.data), object.map(SECRET.stringData)];
    return [...maps, metadata.map(OBJECT_META.labels), metadata.map(OBJECT_META.annotations)].map((map) =>
      Object.fromEntries(map),
    );
  }
  const sent = parseYamlBody(body);
  if (!isMapping(sent)) return sent;
  const { labels, annotations } = isMapping(sent.metadata) ? sent.metadata : {};
  return [sent.data, sent.stringData, labels, annotations].filter(Boolean);
}

/** The values in a write to a Secret. Nothing if they are not known. */
export function valuesOfSecret({ body, headers }: ApiRequest): string[] | undefined {
  const texts = Buffer.isBuffer(body)
    ? attempt(() => textsIn(valuesIn(body, mediaType(headers))))
    : undefined;
  return texts?.flatMap((text) => [text, Buffer.from(text, 'base64').toString()]);
}

/** The command of an exec, and whatever else in its query is not a switch or the container. */
export function valuesOfQuery({ target }: ApiRequest): string[] {
  return [...new URLSearchParams(splitTarget(target).query)]
    .filter(([name]) => !/^(?:container|stdin|stdout|stderr|tty)$/.test(name))
    .flatMap(([name, value]) => (name === 'command' ? [value] : [name, value]));
}

/** The message with `…` for all but plain words and `names`. */
export function plainWords(
  message: string,
  values: readonly string[],
  names: readonly string[] = [],
): string {
  const secret = values.join('\n').toLowerCase();
  const secretWords = new Set(secret.split(/[^a-z\d]+/));
  const isSecret = (part: string) =>
    part.length < TELLING_LETTERS ? secretWords.has(part) : secret.includes(part);
  const mayShow = (word: string) =>
    names.includes(word) || (PLAIN.test(word) && !word.toLowerCase().split(/\W/).some(isSecret));
  return message
    .replace(/\[hidden: [^\]]*\]/g, '…')
    .split(/\s+/)
    .map((piece) => (mayShow(piece.replace(/^["'`([]{1,3}|["'`)\].,:;!?]{1,4}$/g, '')) ? piece : '…'))
    .join(' ')
    .replace(/…(?: …)+/g, '…');
}
