/** One version of an object, as the bytes that it has in a list. */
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

export type WatchEvent =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'; readonly item: Item }
  /** The one that ends the initial events has `write`. */
  | { readonly type: 'BOOKMARK'; readonly resourceVersion: string; readonly write: Writer | undefined };

/** Reads no more of an object than its name and version. Bytes that it does not expect make it throw. */
export interface Encoding {
  readonly mediaType: string;
  readList(body: Buffer): List;
  /** Gives a function that takes a watch's chunks in order, and gives the frames that each completes. */
  framer(): (chunk: Buffer) => Buffer[];
  /** Nothing for an error. */
  readEvent(frame: Buffer): WatchEvent | undefined;
}

export const INITIAL_EVENTS_END = 'k8s.io/initial-events-end';

export const keyOf = ({ namespace, name }: Pick<Item, 'namespace' | 'name'>): string =>
  `${namespace}/${name}`;

export const isChange = (type: string): type is 'ADDED' | 'MODIFIED' | 'DELETED' =>
  type === 'ADDED' || type === 'MODIFIED' || type === 'DELETED';

export const lengthOf = (pieces: readonly Uint8Array[]): number =>
  pieces.reduce((sum, { length }) => sum + length, 0);
