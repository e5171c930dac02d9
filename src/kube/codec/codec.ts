/** One version of an object, as the bytes that it has in a list. Names that it lacks are empty. */
export interface Item {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly bytes: Uint8Array;
  /** How many of them are metadata. */
  readonly metadataBytes: number;
}

export interface ListMeta {
  readonly resourceVersion: string;
  readonly continue?: string | undefined;
  readonly remainingItemCount?: number | undefined;
}

/** Puts other items into the wrapping that the server's own answer had, and gives the body in pieces. */
export type Writer = (items: readonly Item[], meta: ListMeta) => Uint8Array[];

export interface List {
  readonly items: readonly Item[];
  readonly meta: ListMeta;
  readonly write: Writer;
}

export interface WatchEvent {
  /** ADDED, MODIFIED, DELETED, BOOKMARK or ERROR. */
  readonly type: string;
  /** As the body of a GET has it. That of an ERROR is a Status. */
  readonly object: Buffer;
  /** The whole event, as it stands in the body of a watch. */
  readonly frame: Buffer;
}

/** JSON or protobuf. It reads no more of an object than its name and version, and throws on bytes that it does not expect. */
export interface Codec {
  readonly mediaType: string;
  readItem(body: Buffer): Item;
  readList(body: Buffer): List;
  /** How many bytes of `chunk` complete the frame that has `begun`. More than it has, if the frame goes on. */
  frameEnd(begun: readonly Buffer[], begunBytes: number, chunk: Buffer): number;
  readEvent(frame: Buffer): WatchEvent;
  /** The frame of an event, in pieces. */
  writeEvent(type: string, object: readonly Uint8Array[]): Uint8Array[];
  /** Writes initial events, and ends them with a bookmark like this one. Nothing if this one ends none. */
  streamWriter(bookmark: Buffer): Writer | undefined;
}

export const INITIAL_EVENTS_END = 'k8s.io/initial-events-end';

export const lengthOf = (pieces: readonly Uint8Array[]): number =>
  pieces.reduce((sum, { length }) => sum + length, 0);
