import * as v from 'valibot';
import { membersOf, partsOf } from '../json-parts.js';
import { type Codec, INITIAL_EVENTS_END, type Item, type Writer } from './codec.js';

/** It ends an event, and occurs nowhere else in a watch. */
const NEWLINE = 0x0a;
const [OPEN, COMMA, EVENT_END] = [Buffer.from('{'), Buffer.from(','), Buffer.from('}\n')];
const EVENT_START = /^\{"type":"([A-Z]+)","object":/;

/** A built-in kind has these in a watch and not in a list. A custom resource has them in both, sorted. */
const TYPE_FIELDS = /^\{"kind":"\w+","apiVersion":"[\w./-]+",/;

const MarksEnd = v.object({
  metadata: v.object({ annotations: v.object({ [INITIAL_EVENTS_END]: v.string() }) }),
});

const textOf = (json: Buffer | undefined) => (json ? v.parse(v.string(), JSON.parse(json.toString())) : '');
const typeFieldsOf = (object: Buffer) => TYPE_FIELDS.exec(object.toString('latin1', 0, 512))?.[0];

function itemOf(bytes: Buffer): Item {
  const metadata = membersOf(bytes).get('metadata');
  const fields = membersOf(metadata);
  return {
    namespace: textOf(fields.get('namespace')),
    name: textOf(fields.get('name')),
    uid: textOf(fields.get('uid')),
    resourceVersion: textOf(fields.get('resourceVersion')),
    bytes,
    metadataBytes: metadata!.length,
  };
}

function listWriter(kind: string, apiVersion: string, isCustom: boolean): Writer {
  return (items, { resourceVersion, continue: token, remainingItemCount }) => {
    const list = isCustom
      ? {
          apiVersion,
          items: [],
          kind,
          metadata: { continue: token ?? '', remainingItemCount, resourceVersion },
        }
      : { kind, apiVersion, metadata: { resourceVersion, continue: token, remainingItemCount }, items: [] };
    const [head, tail] = JSON.stringify(list).split('"items":[]');
    const separated = items.flatMap(({ bytes }) => [COMMA, bytes]).slice(1);
    return [Buffer.from(`${head}"items":[`), ...separated, Buffer.from(`]${tail}\n`)];
  };
}

function writeEvent(type: string, object: readonly Uint8Array[]): Uint8Array[] {
  return [Buffer.from(`{"type":"${type}","object":`), ...object, EVENT_END];
}

export const json: Codec = {
  mediaType: 'application/json',

  readItem(body) {
    const typeFields = typeFieldsOf(body);
    return itemOf(typeFields ? Buffer.concat([OPEN, body.subarray(typeFields.length)]) : body);
  },

  readList(body) {
    if (body[OPEN.length] === NEWLINE) throw new Error('the JSON is indented');
    const list = membersOf(body);
    const meta = membersOf(list.get('metadata'));
    return {
      items: partsOf(v.parse(v.instance(Buffer), list.get('items'))).map(itemOf),
      meta: { resourceVersion: textOf(meta.get('resourceVersion')), continue: textOf(meta.get('continue')) },
      write: listWriter(textOf(list.get('kind')), textOf(list.get('apiVersion')), !typeFieldsOf(body)),
    };
  },

  frameEnd: (_begun, _begunBytes, chunk) => chunk.indexOf(NEWLINE) + 1 || Infinity,

  readEvent(frame) {
    const [start, type] = EVENT_START.exec(frame.toString('latin1', 0, 40)) ?? [];
    if (!start || !type) throw new Error('a line of the watch is no event');
    return { type, object: frame.subarray(start.length, frame.lastIndexOf('}')), frame };
  },

  writeEvent,

  streamWriter(body) {
    const bookmark: unknown = JSON.parse(body.toString());
    if (!v.is(MarksEnd, bookmark)) return undefined;
    const start = Buffer.from(typeFieldsOf(body) ?? '{');
    return (items, { resourceVersion }) => {
      const end = JSON.stringify({ ...bookmark, metadata: { ...bookmark.metadata, resourceVersion } });
      const added = items.flatMap(({ bytes }) => writeEvent('ADDED', [start, bytes.subarray(OPEN.length)]));
      return [...added, ...writeEvent('BOOKMARK', [Buffer.from(end)])];
    };
  },
};
