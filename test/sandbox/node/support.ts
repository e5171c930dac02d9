export const CORE = '/api/v1/namespaces/default';

/** Its one container has an image of the Pod's name, so that each test's rules fit only its own Pods. */
export const podOf = (name: string, container = {}, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels: { app: name } },
  spec: { containers: [{ name: 'main', image: `${name}:1`, ...container }], ...spec },
});

export const conditionOf = (pod: any, type: string) =>
  pod?.status.conditions?.find((each: any) => each.type === type);
export const isReady = (pod: any) => conditionOf(pod, 'Ready')?.status === 'True';
