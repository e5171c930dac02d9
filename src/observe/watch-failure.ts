import { overhear } from '../kube/body.js';
import type { Body } from '../kube/handler.js';
import { PROTOBUF, WireMessage } from '../kube/protobuf.js';
import { parseStatus, type Status } from './failure.js';

/** An error is a watch's last event, and a short one, so the events before it need no parsing. */
const TAIL_BYTES = 2048;

const JSON_ERROR = '{"type":"ERROR","object":';
/** A `metav1.WatchEvent` has its type in field 1, and in field 2 a message whose field 1 is the object. */
const PROTOBUF_ERROR = '\x0a\x05ERROR\x12';

function lastError(tail: string): Status | undefined {
  const inJson = tail.lastIndexOf(JSON_ERROR);
  if (inJson >= 0) {
    const object = tail.slice(inJson + JSON_ERROR.length, tail.lastIndexOf('}'));
    return parseStatus({ headers: [] }, Buffer.from(object, 'latin1'));
  }
  const inProtobuf = tail.lastIndexOf(PROTOBUF_ERROR);
  if (inProtobuf < 0) return undefined;
  try {
    const [object = []] = WireMessage.parse(Buffer.from(tail.slice(inProtobuf), 'latin1'))
      .message(2)
      .all(1);
    return parseStatus({ headers: ['Content-Type', PROTOBUF] }, Buffer.from(object));
  } catch {
    return undefined;
  }
}

/** Calls `failed` if the watch ends with an error event. It reads along, and does not start the flow. */
export function onWatchError(watch: Body, failed: (status: Status) => void): void {
  let tail = '';
  const keep = (chunk: Buffer) => {
    const end = chunk.toString('latin1', Math.max(0, chunk.length - TAIL_BYTES));
    tail = end.length === TAIL_BYTES ? end : (tail + end).slice(-TAIL_BYTES);
  };
  overhear(watch, keep, () => {
    const status = lastError(tail);
    if (status) failed(status);
  });
}
