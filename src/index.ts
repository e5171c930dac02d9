export { type ErrorCode, KdevproxyError } from './errors.js';
export type { ActiveFault, FaultRule } from './features/faults/rule.js';
export type { Call, CallMatch } from './kube/call.js';
export type { Logger } from './logger.js';
export type { ProxiedCluster, Proxy, ProxyOptions } from './proxy/api.js';
export { startProxy } from './proxy/proxy.js';
export { type ClusterIdentity, identifyClusters, listClusters } from './proxy/queries.js';
export type { RancherCluster } from './rancher/clusters.js';
export { type Sandbox, type SandboxOptions, startSandbox } from './sandbox/sandbox.js';
