import * as v from 'valibot';
import { type Encoding, INITIAL_EVENTS_END, isChange, type Item, type Writer } from './encoding.js';
import { membersOf, partsOf } from './json-parts.js';

/** It ends an event, and occurs nowhere else. */
export const NEWLINE = 0x0a;
const [OPEN, COMMA, EVENT_END] = [Buffer.from('{'), Buffer.from(','), Buffer.from('}\n')];

/** A built-in kind has these in a watch and not in a list. A custom resource has them in both, sorted. */
const TYPE_FIELDS = /^\{"kind":"\w+","apiVersion":"[\w./-]+",/;

const MarksEnd = v.object({
  metadata: v.object({ annotations: v.object({ [INITIAL_EVENTS_END]: v.string() }) }),
});

const textOf = (json: Buffer | undefined) => (json ? v.parse(v.string(), JSON.parse(json.toString())) : '');
const typeFieldsOf = (object: Buffer) => TYPE_FIELDS.exec(object.toString('latin1', 0, 512))?.[0];

function readItem(bytes: Buffer): Item {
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

function streamWriter(bookmark: { readonly metadata: object }, typeFields = '{'): Writer {
  const head = Buffer.from(`{"type":"ADDED","object":${typeFields}`);
  return (items, { resourceVersion }) => {
    const object = { ...bookmark, metadata: { ...bookmark.metadata, resourceVersion } };
    const added = items.flatMap(({ bytes }) => [head, bytes.subarray(OPEN.length), EVENT_END]);
    return [...added, Buffer.from(`${JSON.stringify({ type: 'BOOKMARK', object })}\n`)];
  };
}

export const json: Encoding = {
  mediaType: 'application/json',

  readList(body) {
    const list = membersOf(body);
    const meta = membersOf(list.get('metadata'));
    return {
      items: partsOf(v.parse(v.instance(Buffer), list.get('items'))).map(readItem),
      meta: { resourceVersion: textOf(meta.get('resourceVersion')), continue: textOf(meta.get('continue')) },
      write: listWriter(textOf(list.get('kind')), textOf(list.get('apiVersion')), !typeFieldsOf(body)),
    };
  },

  framer() {
    const begun: Buffer[] = [];
    return (chunk) => {
      const frames: Buffer[] = [];
      for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
        frames.push(Buffer.concat([...begun.splice(0), chunk.subarray(0, end)]));
        chunk = chunk.subarray(end + 1);
      }
      if (chunk.length > 0) begun.push(chunk);
      return frames;
    };
  },

  readEvent(frame) {
    const event = membersOf(frame);
    const type = textOf(event.get('type'));
    const object = v.parse(v.instance(Buffer), event.get('object'));
    const typeFields = typeFieldsOf(object);
    if (isChange(type)) {
      const asInList = typeFields ? Buffer.concat([OPEN, object.subarray(typeFields.length)]) : object;
      return { type, item: readItem(asInList) };
    }
    if (type !== 'BOOKMARK') return undefined;
    const bookmark: unknown = JSON.parse(object.toString());
    const write = v.is(MarksEnd, bookmark) ? streamWriter(bookmark, typeFields) : undefined;
    return { type, resourceVersion: readItem(object).resourceVersion, write };
  },
};
