export interface DiffLine {
  /** A gap stands for lines that are left out, and its text says which. */
  readonly type: 'same' | 'added' | 'removed' | 'gap';
  readonly text: string;
}

/** One field that differs between two states of an object. */
export interface FieldChange {
  /** As in `status.conditions[type=Ready].reason`. */
  readonly path: string;
  readonly type: 'added' | 'removed' | 'changed';
  /** Long values are cut down to the parts that differ. */
  readonly before?: string | undefined;
  readonly after?: string | undefined;
  /** In place of those two, for a value of several lines. */
  readonly lines?: readonly DiffLine[] | undefined;
  /** In place of those two, why the value is not shown. */
  readonly hidden?: string | undefined;
}

/** What a write did to its object. */
export type WriteDiff =
  | {
      readonly changes: readonly FieldChange[];
      /** The write made the object, so every field counts as added. */
      readonly isNew: boolean;
      /** The last write to the object that went through the proxy. */
      readonly previousId: number | undefined;
      /** How many further changes are not listed. */
      readonly omitted: number;
    }
  | { /** Why there is nothing to compare, as a sentence. */ readonly note: string };
