import { attempt } from '../base/attempt.js';
import { decompressed } from './body.js';
import { codecOf } from './codec/watch.js';
import type { RawHeaders } from './headers.js';

/** The name in the JSON or protobuf body of a request or response; empty if it has none. */
export function objectName(message: { readonly headers: RawHeaders }, bytes: Buffer): string {
  return attempt(() => codecOf(message.headers).readItem(decompressed(message, bytes)).name) ?? '';
}
