import {
  MAP_ENTRY,
  OBJECT,
  OBJECT_META,
  OWNER_REFERENCE,
  parseProtobufObject,
  WireMessage,
} from '../../kube/protobuf.js';
import { type Draft, type Mark, PRIMARY_RESOURCE } from './mark.js';

function withMark(metadata: WireMessage, mark: Mark): WireMessage {
  const empty = WireMessage.parse();
  if ('annotations' in mark) {
    return Object.entries(mark.annotations)
      .map(([key, value]) => empty.append(MAP_ENTRY.key, key).append(MAP_ENTRY.value, value))
      .reduce((marked, entry) => marked.append(OBJECT_META.annotations, entry), metadata);
  }
  const { kind, name, uid, apiVersion } = mark.reference;
  const reference = empty
    .append(OWNER_REFERENCE.kind, kind)
    .append(OWNER_REFERENCE.name, name)
    .append(OWNER_REFERENCE.uid, uid)
    .append(OWNER_REFERENCE.apiVersion, apiVersion);
  return metadata.append(OBJECT_META.ownerReferences, reference);
}

export function protobufDraft(body: Buffer): Draft {
  const { object, rewrap } = parseProtobufObject(body);
  const metadata = object.message(OBJECT.metadata);
  return {
    isOwned:
      metadata.all(OBJECT_META.ownerReferences).length > 0 ||
      metadata.map(OBJECT_META.annotations).has(PRIMARY_RESOURCE),
    isStored: metadata.string(OBJECT_META.uid) !== '',
    marked: (mark) => rewrap(object.with(OBJECT.metadata, withMark(metadata, mark))),
  };
}
