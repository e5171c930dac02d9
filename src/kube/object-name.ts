import * as v from 'valibot';
import { decompressed } from './body.js';
import { mediaType, type RawHeaders } from './headers.js';
import { parseProtobufObject, PROTOBUF } from './protobuf.js';

const Named = v.object({ metadata: v.object({ name: v.string() }) });

/** In protobuf, every object has its metadata in field 1, and that has the name in field 1. */
const METADATA = 1;
const NAME = 1;

/** The name in the JSON or protobuf body of a request or response; empty if it has none. */
export function objectName(message: { readonly headers: RawHeaders }, bytes: Buffer): string {
  try {
    const plain = decompressed(message, bytes);
    if (mediaType(message.headers) === PROTOBUF)
      return parseProtobufObject(plain).object.message(METADATA).string(NAME);
    return v.parse(Named, JSON.parse(plain.toString())).metadata.name;
  } catch {
    return '';
  }
}
