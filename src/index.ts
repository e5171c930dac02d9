export { type Check, diagnose, type DiagnoseOptions, type Diagnosis } from './session/doctor/doctor.js';
export { type ErrorCode, KdevproxyError } from './base/errors.js';
export type { ActiveFault, FaultRule } from './features/faults/feature.js';
export type { Pin } from './features/guards/feature.js';
export type { Call, CallMatch } from './kube/call.js';
export type { LogFields, Logger } from './base/logger.js';
export type { OneOrMany } from './base/options/options.js';
export { type InitOptions, initProject } from './project/settings-file.js';
export type { ProjectSettings } from './project/settings-file.js';
export type { DirectClient, ObjectReference, ProxiedCluster, Proxy } from './session/api.js';
export { startProxy } from './session/proxy.js';
export {
  type ClusterIdentity,
  identifyClusters,
  listClusters,
  type QueryOptions,
} from './session/queries.js';
export { type Sandbox, type SandboxOptions, startSandbox } from './session/sandbox.js';
export type { RancherCluster } from './cluster/rancher/clusters.js';
export { runCommand, type RunningCommand } from './session/command.js';
export { type OperatorOptions, startOperator } from './session/operator.js';
export type { RunningOperator } from './session/running-operator.js';
export type {
  LibraryProxyOptions as ProxyOptions,
  LibraryRunOptions as RunOptions,
} from './session/lifetimes.js';
export { joinSandbox } from './sandbox/remote-controls.js';
export type { ExecCall, ExecResult, ExecRule, PodRule } from './sandbox/node/rules/rules.js';
export type { SandboxControls } from './sandbox/sandbox.js';
export { checkOperator } from './check/check.js';
export type { CheckOptions } from './check/options.js';
export type { CheckReport, Difference, Finding, TrialResult, Trigger } from './check/report/report.js';
