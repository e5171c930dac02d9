import { relative } from 'node:path';

/** Why the operator is built and started. */
export type LaunchCause =
  /** No build has been good yet. */
  | { readonly type: 'start' }
  /** The user pressed `r` or called `restart()`. */
  | { readonly type: 'asked' }
  /** These files have changed since the last good build. */
  | { readonly type: 'saved'; readonly paths: readonly string[] };

/** As in "main.go and 2 more". */
export function someOf([first = '', ...rest]: readonly string[]): string {
  return `${relative('', first)}${rest.length > 0 ? ` and ${rest.length} more` : ''}`;
}
