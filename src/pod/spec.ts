import * as v from 'valibot';

// The parts of a Deployment and a Pod that we read, with the defaults that save a check at each use.

const list = <Item extends v.GenericSchema>(item: Item) => v.nullish(v.array(item), []);
const Text = v.optional(v.string(), '');
const Texts = v.nullish(v.record(v.string(), v.string()), {});
const Mode = v.optional(v.number());
const optional = v.optional(v.boolean(), false);

const Reference = v.object({ name: Text, optional });
const KeyReference = v.object({ ...Reference.entries, key: v.string() });
const FieldSource = v.object({
  fieldRef: v.optional(v.object({ fieldPath: v.string() })),
  resourceFieldRef: v.optional(v.object({ containerName: Text, resource: v.string(), divisor: Text })),
});
const Variable = v.object({
  name: v.string(),
  value: Text,
  valueFrom: v.optional(
    v.object({
      ...FieldSource.entries,
      configMapKeyRef: v.optional(KeyReference),
      secretKeyRef: v.optional(KeyReference),
    }),
  ),
});

const Container = v.object({
  name: v.string(),
  command: list(v.string()),
  args: list(v.string()),
  env: list(Variable),
  envFrom: list(
    v.object({ prefix: Text, configMapRef: v.optional(Reference), secretRef: v.optional(Reference) }),
  ),
  resources: v.optional(v.object({ limits: Texts, requests: Texts }), {}),
  volumeMounts: list(v.object({ name: v.string(), mountPath: v.string(), subPath: Text, subPathExpr: Text })),
});

const Keys = v.object({
  ...Reference.entries,
  items: list(v.object({ key: v.string(), path: v.string(), mode: Mode })),
  defaultMode: Mode,
});
const Fields = v.object({
  items: list(v.object({ ...FieldSource.entries, path: v.string(), mode: Mode })),
  defaultMode: Mode,
});
// These two are loose, so that a kind which we do not know can be named.
const Projection = v.looseObject({
  configMap: v.optional(Keys),
  secret: v.optional(Keys),
  downwardAPI: v.optional(Fields),
  serviceAccountToken: v.optional(v.object({ path: v.string(), audience: Text })),
});
const Volume = v.looseObject({
  name: v.string(),
  configMap: v.optional(Keys),
  secret: v.optional(v.object({ ...Keys.entries, secretName: Text })),
  downwardAPI: v.optional(Fields),
  projected: v.optional(v.object({ sources: list(Projection), defaultMode: Mode })),
  emptyDir: v.optional(v.object({})),
});

const PodSpec = v.object({
  containers: v.array(Container),
  initContainers: list(Container),
  volumes: list(Volume),
  serviceAccountName: Text,
  nodeName: Text,
  hostname: Text,
  hostNetwork: v.optional(v.boolean(), false),
});

const ManagedFields = v.looseObject({
  manager: Text,
  operation: Text,
  subresource: v.optional(v.string()),
  fieldsV1: v.optional(v.looseObject({ 'f:spec': v.optional(v.looseObject({})) }), {}),
});

const Metadata = v.object({
  name: Text,
  namespace: Text,
  uid: Text,
  resourceVersion: Text,
  generation: v.optional(v.number(), 0),
  deletionTimestamp: v.nullish(v.string()),
  managedFields: list(ManagedFields),
  labels: Texts,
  annotations: Texts,
  ownerReferences: list(v.object({ name: v.string(), controller: v.optional(v.boolean()) })),
});

const ContainerStatus = v.object({
  ready: v.optional(v.boolean(), false),
  state: v.optional(v.object({ running: v.optional(v.object({ startedAt: Text })) }), {}),
});

export const Pod = v.object({
  metadata: Metadata,
  spec: PodSpec,
  status: v.optional(v.object({ phase: Text, hostIP: Text, containerStatuses: list(ContainerStatus) }), {}),
});

export const WORKLOAD_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'] as const;

export const Workload = v.object({
  kind: v.optional(v.picklist(WORKLOAD_KINDS), 'Deployment'),
  metadata: Metadata,
  spec: v.object({
    replicas: v.optional(v.number(), 1),
    selector: v.object({
      matchLabels: Texts,
      matchExpressions: list(v.object({ key: v.string(), operator: v.string(), values: list(v.string()) })),
    }),
    template: v.object({ metadata: v.optional(Metadata, {}), spec: PodSpec }),
  }),
  status: v.optional(v.object({ readyReplicas: v.optional(v.number(), 0) }), {}),
});

export const itemsOf = <Item extends v.GenericSchema>(item: Item) => v.object({ items: list(item) });

export type Container = v.InferOutput<typeof Container>;
export type Workload = v.InferOutput<typeof Workload>;
export type FieldSource = v.InferOutput<typeof FieldSource>;
export type Keys = v.InferOutput<typeof Keys>;
export type ManagedFields = v.InferOutput<typeof ManagedFields>;
export type Pod = v.InferOutput<typeof Pod>;
export type Projection = v.InferOutput<typeof Projection>;
export type Reference = v.InferOutput<typeof Reference>;
export type Variable = v.InferOutput<typeof Variable>;
export type Volume = v.InferOutput<typeof Volume>;
