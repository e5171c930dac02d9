import type { CleanupStack } from '../base/cleanup.js';
import type { LaunchCause } from '../base/launch-cause.js';
import type { Logger } from '../base/logger.js';
import type { OptionTable } from '../base/options/spec.js';
import type { Environment } from '../base/processes/programs.js';
import type { Workspace } from '../base/processes/workspace.js';
import type { RemoteAccess } from '../cluster/access.js';
import type { Cluster, Guard } from '../cluster/cluster.js';
import type { LocalAccess } from '../http/listener/local-side.js';
import type { Layer } from '../kube/handler.js';
import type { UsedPermission } from '../kube/permission.js';
import type { RequestInfo } from '../kube/request-info.js';
import type { WatchRoot } from '../runner/watcher/ignore-rules.js';

export interface Feature<Options = never> {
  /** The heading of its flags in the help. Features may share one. */
  readonly group: string;
  readonly options: OptionTable;
  /** Checks options and reads files, but opens no socket. A feature that is off gives nothing. */
  readonly prepare: (options: Options, run: Run) => Promise<Active | undefined>;
}

/** A feature that is on. Its hooks are called in the order in which they stand here. */
export interface Active {
  /** Files whose change calls for `beforeLaunch` again. */
  readonly inputs?: readonly WatchRoot[];
  /** Files that it writes, which must not set off a restart. */
  readonly outputs?: readonly string[];
  /** Limits all calls to a cluster, before any feature gets to use it. */
  guard?(access: RemoteAccess): Promise<Guard | undefined>;
  /** Once for each of the `clusters`. The layer sees the child's calls, and none of our own. */
  attach?(cluster: Cluster, clusters: readonly Cluster[]): Promise<Layer | undefined>;
  /** The proxy listens, and the start has succeeded unless this fails. */
  onServing?(serving: Serving): Promise<void>;
  /** After each good build, while the previous operator still runs. Without a child, at the start and at saves. */
  beforeLaunch?(launch: Launch, occasion: Occasion): Promise<Launch>;
  /** A child is dead, and the next waits for this. */
  afterExit?(): Promise<void>;
  /** After the last call of a proxy that did start. */
  finish?(): Promise<void>;
}

/** What all features of one proxy share. */
export interface Run {
  /** With `none`, whatever calls the proxy was started by someone else, such as an IDE. */
  readonly child: 'operator' | 'command' | 'none';
  /** A build comes before the first launch, and may write files that are not there yet. */
  readonly hasGenerator: boolean;
  /** The user gave the child's whole command line, so no feature may add arguments. */
  readonly isWholeCommand: boolean;
  readonly isSandbox: boolean;
  /** The options that the project's folder gave, and not the user. */
  readonly workedOut: ReadonlySet<string>;
  readonly logger: Logger;
  /** Gives up the start. */
  readonly signal: AbortSignal | undefined;
  /** What is added from `guard` onwards closes while the clusters can still be reached. */
  readonly cleanup: CleanupStack;
  readonly workspace: Workspace;
  readonly board: Noticeboard;
  /** Our own variables, with the user's `--env` and `--env-file` on top. */
  readonly userEnvironment: () => Promise<Environment>;
  /** Those of `--env` and `--env-file` alone. */
  readonly userEntries: () => Promise<ReadonlyMap<string, string>>;
}

/** What features tell one another, since none imports another. */
export interface Noticeboard {
  /** The live page is on. */
  isShown?: boolean;
  /** The guards that are on, spelled as flags. */
  guards?: readonly string[];
  /** The contexts whose calls are sent as another user, whatever headers the caller adds. */
  assumedIdentities?: Set<string>;
  /** The `NAMESPACE/NAME` of the account that the pod has whose place the child takes. */
  podAccount?: string;
  /** That pod's namespace, which clients take from our kubeconfig. Nothing if the user has chosen one. */
  podNamespace?: string;
  /** Leases that the proxy keeps for the child alone. A call that it `covers` never reaches the cluster. */
  ownLeases?: {
    covers(info: RequestInfo): boolean;
    /** Says whether the Lease is one of them. */
    free(lease: { readonly namespace: string; readonly name: string; readonly holder: string }): boolean;
  };
  /** The folder with the `tls.crt`, `tls.key` and `ca.crt` that were made for the child's webhooks. */
  servingCerts?: string;
  /** A sentence on whether the operator has died, for a test whose wait came to nothing. */
  operatorState?: () => string;
  permissions?: () => readonly UsedPermission[];
  /** Shows a build or a restart among the calls. */
  mark?: (text: string) => void;
}

export interface Serving {
  /** Where each cluster is served, by context. */
  readonly urls: ReadonlyMap<string, string>;
  /** Nothing without `secure`. */
  readonly access: LocalAccess | undefined;
}

/** What features may change of how the child is started. */
export interface Launch {
  /** The operator's own arguments. */
  readonly args: readonly string[];
  /** A program with its arguments, to which the operator's whole command is appended. */
  readonly wrapper: readonly string[];
  /** Variables that win over inherited ones, and yield to the user's. */
  readonly defaults: Environment;
  /** Variables that win over all others. */
  readonly overrides: Environment;
}

export interface Occasion {
  readonly cause: LaunchCause;
  /** Aborted when the run is ending. */
  readonly signal: AbortSignal;
}
