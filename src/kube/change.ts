/** One field that differs between two states of an object. */
export interface FieldChange {
  /** As in `status.conditions[type=Ready].reason`. */
  readonly path: string;
  readonly type: 'added' | 'removed' | 'changed';
  /** Both are absent for a secret field. Long values are cut down to the part that differs. */
  readonly before?: string | undefined;
  readonly after?: string | undefined;
}

/** What a write did to its object. */
export type WriteDiff =
  | {
      readonly changes: readonly FieldChange[];
      /** The call whose result it is compared with. Without one, every field counts as added. */
      readonly previousId: number | undefined;
      /** How many further changes are not listed. */
      readonly omitted: number;
    }
  | { /** Why there is nothing to compare, as a sentence. */ readonly note: string };
