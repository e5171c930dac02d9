import type { CleanupStack } from '../base/cleanup.js';
import type { Logger } from '../base/logger.js';
import type { OptionTable } from '../base/options/spec.js';
import type { Environment } from '../base/processes/programs.js';
import type { Workspace } from '../base/processes/workspace.js';
import type { Cluster } from '../cluster/cluster.js';
import type { LocalAccess } from '../http/listener/local-side.js';
import type { Layer } from '../kube/handler.js';
import type { RunEvents } from '../runner/events.js';
import type { Occasion } from '../runner/launcher.js';
import type { WatchRoot } from '../runner/watcher/ignore-rules.js';

/** What the help, the schema and the library's types know of a feature. */
export interface Feature {
  /** The heading of its flags in the help. Features may share one. */
  readonly group: string;
  readonly options: OptionTable;
  /**
   * Takes the options, the `Run` and what it needs of other features. It checks options and reads files, but
   * opens no socket. A feature that is off gives nothing.
   */
  readonly prepare: (...given: never) => Promise<Hooks | undefined>;
}

/** A feature that is on. Its hooks are called in the order in which they stand here. */
export interface Hooks {
  /** Files whose change calls for `beforeLaunch` again. */
  readonly inputs?: readonly WatchRoot[];
  /** Files that it writes, which must not set off a restart. */
  readonly outputs?: readonly string[];
  /** The proxy listens, and the start has succeeded unless this fails. */
  onServing?(serving: Serving): Promise<void>;
  /** After each good build, while the previous operator still runs. Without a child, at the start and at saves. */
  beforeLaunch?(launch: Launch, occasion: Occasion): Promise<Launch>;
  /** A child is dead, and the next waits for this. */
  afterExit?(): Promise<void>;
  /** After the last call of a proxy that did start. */
  finish?(): Promise<void>;
}

/** A feature that needs nothing but the cluster. */
export interface Active extends Hooks {
  /** Once for each of the `clusters`. The layer sees the child's calls, and none of our own. */
  attach(cluster: Cluster, clusters: readonly Cluster[]): Promise<Layer | undefined>;
}

/** What all features of one proxy share. A further seat has its own `child`, `cleanup`, `workspace` and variables. */
export interface Run {
  /** With `none`, whatever calls the proxy was started by someone else, such as an IDE. */
  readonly child: 'operator' | 'command' | 'none';
  /** A build comes before the first launch, and may write files that are not there yet. */
  readonly hasGenerator: boolean;
  /** The user gave the child's whole command line, so no feature may add arguments. */
  readonly isWholeCommand: boolean;
  readonly isSandbox: boolean;
  /** The sandbox was there before this proxy, and goes on after it. */
  readonly isSandboxShared: boolean;
  /** We run on the thread of a program that is not ours, and which may block it. */
  readonly sharesThread: boolean;
  /** The options that the project's folder gave, and not the user. */
  readonly workedOut: ReadonlySet<string>;
  readonly logger: Logger;
  /** Gives up the start. */
  readonly signal: AbortSignal | undefined;
  /** What is added once the clusters are connected closes while the clusters can still be reached. */
  readonly cleanup: CleanupStack;
  readonly workspace: Workspace;
  readonly events: RunEvents;
  /** Our own variables, with the user's `--env` and `--env-file` on top. */
  readonly userEnvironment: () => Promise<Environment>;
  /** Those of `--env` and `--env-file` alone. */
  readonly userEntries: () => Promise<ReadonlyMap<string, string>>;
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
