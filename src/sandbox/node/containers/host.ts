import type { Watchdog } from '../../../base/processes/watchdog.js';
import type { Simulation } from '../reconcile.js';
import type { RuleBook } from '../rules/rule-book.js';

/** What the Pods of one cluster need of this machine. */
export interface Host extends Simulation {
  readonly rules: RuleBook;
  readonly watchdog: Watchdog;
  /** Private to this cluster's nodes, and removed at the end. */
  readonly folder: string;
  /** Holds a folder for each claim that a command has used, by the claim's UID. */
  readonly claimsFolder: string;
  /** The cluster's own API server. */
  readonly server: { readonly url: string; readonly ca: string };
  /** The Unix socket through which the API server, and the relay, reach Pods. */
  readonly egress: string;
  /** Says each thing once. */
  readonly warn: (message: string) => void;
}
