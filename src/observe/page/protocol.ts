// What the server sends to the page. Both sides import this file, so it uses neither Node nor the DOM.
import type { Call, CallKind } from '../../kube/call.js';
import type { WriteDiff } from '../../kube/change.js';
import type { UsedPermission } from '../../kube/permission.js';

export interface Setup {
  readonly clusters: readonly { context: string; server: string; namespace: string }[];
  readonly guards: readonly string[];
}

/** `serial` orders entries of all types. */
export interface CallEntry {
  readonly type: 'call';
  readonly serial: number;
  readonly call: Call;
  readonly kind: CallKind;
  /** A `DiffEntry` follows. */
  readonly hasDiff: boolean;
}

/** A restart or a build. */
export interface MarkEntry {
  readonly type: 'mark';
  readonly serial: number;
  readonly time: string;
  readonly text: string;
}

export interface WarningEntry {
  readonly type: 'warning';
  readonly serial: number;
  /** A later entry with the same id takes this one's place. */
  readonly id: number;
  readonly time: string;
  readonly text: string;
  /** The `objectKey` of the object concerned, if there is one. */
  readonly object: string;
  /** When the trouble stopped, if it has. */
  readonly pastSince?: string;
}

export interface DiffEntry {
  readonly type: 'diff';
  readonly serial: number;
  readonly callId: number;
  readonly diff: WriteDiff;
}

export type Entry = CallEntry | MarkEntry | WarningEntry | DiffEntry;

/** The calls that were answered within one second. */
export interface Second {
  calls: number;
  failed: number;
  totalMs: number;
  slowestMs: number;
}

export interface ConnectionRow {
  readonly id: number;
  readonly time: string;
  readonly direction: 'out' | 'in';
  readonly destination: string;
  readonly ledTo: string | undefined;
  /** To the destination, and from it. Nothing if it was refused. */
  readonly bytes?: { readonly sent: number; readonly received: number };
  /** Nothing while it is open. */
  readonly durationMs?: number;
  readonly error?: string;
}

export interface ConnectionList {
  /** How many there have been, kept or not. */
  readonly count: number;
  /** The open ones first, and then the newest. */
  readonly rows: readonly ConnectionRow[];
}

/** Parts that have not changed are left out. */
export interface Update {
  /** Comes first for each page, and all that is still kept comes with it. */
  readonly setup?: Setup | undefined;
  readonly entries: readonly Entry[];
  /** How many calls there have been, kept or not. */
  readonly callCount: number;
  /** Oldest first, up to the last full second. */
  readonly traffic?: readonly Second[] | undefined;
  readonly watches?: readonly Call[] | undefined;
  readonly permissions?: readonly UsedPermission[] | undefined;
  readonly connections?: ConnectionList | undefined;
}

export const hasFailed = ({ status }: Call): boolean => status === 0 || status >= 400;
