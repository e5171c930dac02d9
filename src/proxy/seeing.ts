import type { KubeClient } from '../kube/client.js';
import type { Layer } from '../kube/handler.js';
import type { UsedPermission } from '../kube/permission.js';
import type { Proxy, ProxyOptions } from './api.js';

export interface View {
  readonly clusters: readonly { context: string; server: string; namespace: string; client: KubeClient }[];
  readonly guards: readonly string[];
  permissions(): readonly UsedPermission[];
}

export interface Seeing extends Pick<Proxy, 'calls' | 'nextCall' | 'inspectorUrl' | 'close'> {
  layer(context: string): Layer;
  mark(text: string): void;
}

export async function startSeeing(_options: ProxyOptions, _view: View): Promise<Seeing> {
  return {
    layer: () => (next) => next,
    mark: () => {},
    calls: () => [],
    nextCall: () => Promise.reject(new Error('calls are not recorded yet')),
    inspectorUrl: undefined,
    close: async () => {},
  };
}
