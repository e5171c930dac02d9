import { parseProtobufObject, WireMessage } from '../../kube/protobuf.js';
import { type Draft, type Mark, PRIMARY_RESOURCE } from './mark.js';

// Field numbers from apimachinery's meta/v1 generated.proto. Every stored kind starts with its metadata.
const METADATA = 1;
const META = { uid: 5, annotations: 12, ownerReferences: 13 };
const REFERENCE = { kind: 1, name: 3, uid: 4, apiVersion: 5 };
const MAP_ENTRY = { key: 1, value: 2 };

function withMark(metadata: WireMessage, mark: Mark): WireMessage {
  const empty = WireMessage.parse();
  if ('annotations' in mark) {
    return Object.entries(mark.annotations)
      .map(([key, value]) => empty.append(MAP_ENTRY.key, key).append(MAP_ENTRY.value, value))
      .reduce((marked, entry) => marked.append(META.annotations, entry), metadata);
  }
  const { kind, name, uid, apiVersion } = mark.reference;
  const reference = empty
    .append(REFERENCE.kind, kind)
    .append(REFERENCE.name, name)
    .append(REFERENCE.uid, uid)
    .append(REFERENCE.apiVersion, apiVersion);
  return metadata.append(META.ownerReferences, reference);
}

export function protobufDraft(body: Buffer): Draft {
  const { object, rewrap } = parseProtobufObject(body);
  const metadata = object.message(METADATA);
  const annotations = metadata
    .all(META.annotations)
    .map((entry) => WireMessage.parse(entry).string(MAP_ENTRY.key));
  return {
    isOwned: metadata.all(META.ownerReferences).length > 0 || annotations.includes(PRIMARY_RESOURCE),
    isStored: metadata.string(META.uid) !== '',
    marked: (mark) => rewrap(object.with(METADATA, withMark(metadata, mark))),
  };
}
