import type { KubeConfig } from '@kubernetes/client-node';
import type { CommonOptions } from '../base/options/options.js';
import type { WaitOptions } from '../base/waiting.js';
import type { ChoiceOptions } from '../cluster/kubeconfig/options.js';
import type { RouteOptions } from '../cluster/routes/options.js';
import type { ActiveFault, FaultRule } from '../features/faults/feature.js';
import type { FeatureOptions } from '../features/index.js';
import type { FilterOptions, ListenerOptions } from '../http/listener/options.js';
import type { Call, CallMatch } from '../kube/call.js';
import type { EnvironmentOptions } from '../runner/environment/options.js';
import type { SandboxSettings } from '../sandbox/options.js';

/** The command's flags in camelCase, with `contexts` for `--context`. */
export interface ProxyOptions
  extends
    CommonOptions,
    ChoiceOptions,
    SandboxSettings,
    RouteOptions,
    ListenerOptions,
    FilterOptions,
    EnvironmentOptions,
    FeatureOptions {
  /** How many past calls `calls()` remembers: 10,000 by default. */
  readonly keepCalls?: number | undefined;
  /**
   * With `false`, the start does not wait for `/version`, as with `serve`: an unreachable cluster and the
   * management cluster are then warnings.
   */
  readonly waitForCluster?: boolean | undefined;
}

export interface ObjectReference {
  readonly apiVersion: string;
  readonly kind: string;
  /** The context's by default. */
  readonly namespace?: string | undefined;
  readonly name: string;
}

// oxlint-disable-next-line typescript/no-explicit-any -- a test reads the fields of kinds that have no type
type AnyObject = any;

/** A test's own client. It obeys the guards and has the developer's identity, but meets no fault and is not recorded. */
export interface DirectClient {
  /** Server-side apply of YAML text or objects, in dependency order. Gives them as they were stored. */
  apply(manifests: string | object | readonly (string | object)[]): Promise<AnyObject[]>;
  /**
   * Watches one object until `condition` holds, and gives it. The object is `undefined` while it is absent.
   * By default it waits for the object to exist, for up to 30 s.
   */
  waitFor(
    reference: ObjectReference,
    condition?: (object: AnyObject) => unknown,
    options?: WaitOptions,
  ): Promise<AnyObject>;
  /** The same client, for @kubernetes/client-node. */
  kubeConfig(): Promise<KubeConfig>;
}

export interface ProxiedCluster {
  readonly context: string;
  /** The real server, with its prefix. */
  readonly server: string;
  /** Where the cluster is served on this machine. */
  readonly url: string;
  readonly namespace: string;
  /** A configuration for @kubernetes/client-node whose current context is this cluster. */
  kubeConfig(): Promise<KubeConfig>;
  readonly direct: DirectClient;
}

export interface Proxy extends AsyncDisposable {
  /** Has a context for each cluster, and no upstream credential. */
  readonly kubeconfigPath: string;
  /** The variables that point a child process at the proxy, and its pod's with `deployment` or `inPod`. */
  readonly env: Readonly<Record<string, string>>;
  readonly clusters: readonly ProxiedCluster[];
  /** The live page, with `inspect`. */
  readonly inspectorUrl: string | undefined;
  /** What `rbacCheck` found missing. Complete after `close()`. */
  readonly failedChecks: readonly string[];
  /** The first cluster by default. */
  cluster(context?: string): ProxiedCluster;
  /** The calls made so far, oldest first. */
  calls(match?: CallMatch): Call[];
  /** The next call that matches, counted from now. */
  nextCall(match?: CallMatch, options?: WaitOptions): Promise<Call>;
  addFault(rule: FaultRule | string): ActiveFault;
  /** Cuts open calls, writes the reports and removes temporary files. */
  close(): Promise<void>;
}
