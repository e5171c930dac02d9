import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import { ignore } from '../../base/ignore.js';
import { parseQuantity } from '../../kube/quantity.js';
import { Metadata, pathOf, reconcile, type Simulation, write } from './reconcile.js';

const CLASSES = '/apis/storage.k8s.io/v1/storageclasses';
const VOLUMES = '/api/v1/persistentvolumes';
const PROVISIONER = 'kdevproxy/simulated';
const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';
/** Kubernetes puts this on a claim when no volume that exists fits it. */
const NEEDS_VOLUME = 'volume.kubernetes.io/storage-provisioner';
const CLASS_RETRY_MS = 2000;

const Claim = v.object({
  metadata: Metadata,
  spec: v.object({
    storageClassName: v.optional(v.string()),
    volumeName: v.optional(v.string()),
    volumeMode: v.optional(v.string()),
    accessModes: v.array(v.string()),
    resources: v.object({ requests: v.object({ storage: v.string() }) }),
  }),
  status: v.object({ capacity: v.optional(v.object({ storage: v.string() })) }),
});
type Claim = v.InferOutput<typeof Claim>;

const Volume = v.object({
  metadata: Metadata,
  spec: v.object({ persistentVolumeReclaimPolicy: v.string() }),
  status: v.object({ phase: v.optional(v.string()) }),
});

const StorageClass = v.object({
  provisioner: v.string(),
  reclaimPolicy: v.string(),
  volumeBindingMode: v.string(),
  allowVolumeExpansion: v.optional(v.boolean()),
});

/** It has the name that kind and minikube give theirs. */
export async function addDefaultClass({ client }: Simulation): Promise<void> {
  const annotations = { 'storageclass.kubernetes.io/is-default-class': 'true' };
  const grows = { allowVolumeExpansion: true };
  const kept = await client.find(`${CLASSES}/standard`, StorageClass);
  if (!kept)
    await write(client, 'POST', CLASSES, {
      metadata: { name: 'standard', annotations },
      provisioner: PROVISIONER,
      ...grows,
    });
  // A state folder may be older than expansion.
  else if (kept.provisioner === PROVISIONER && kept.allowVolumeExpansion === undefined)
    await write(client, 'PATCH', `${CLASSES}/standard`, grows);
}

/** The API server lets a request grow only if the claim's class allows it. */
async function grow({ client }: Simulation, claim: Claim, has: string): Promise<void> {
  const capacity = claim.spec.resources.requests;
  if (parseQuantity(capacity.storage)! <= parseQuantity(has)!) return;
  await write(client, 'PATCH', `${VOLUMES}/${claim.spec.volumeName}`, { spec: { capacity } });
  const metadata = { resourceVersion: claim.metadata.resourceVersion };
  await write(client, 'PATCH', `${pathOf('persistentvolumeclaims', claim)}/status`, {
    metadata,
    status: { capacity },
  });
}

/** Stands in for the provisioner and resizer of every class. The binding is Kubernetes' own work. */
export function provisionVolumes(simulation: Simulation, claimsFolder: string): Promise<void> {
  const { client } = simulation;
  const provision = async (claim: Claim): Promise<number | void> => {
    const { metadata, spec, status } = claim;
    if (status.capacity) return grow(simulation, claim, status.capacity.storage);
    const { storageClassName, volumeName, volumeMode, accessModes, resources } = spec;
    if (volumeName || !storageClassName || metadata.deletionTimestamp) return;
    const kind = await client.find(`${CLASSES}/${storageClassName}`, StorageClass);
    if (!kind) return CLASS_RETRY_MS;
    if (kind.provisioner === 'kubernetes.io/no-provisioner') return;
    if (kind.volumeBindingMode === 'Immediate' && !metadata.annotations?.[NEEDS_VOLUME]) return;
    const { namespace, name, uid } = metadata;
    await write(client, 'POST', VOLUMES, {
      metadata: { name: `pvc-${uid}`, annotations: { [PROVISIONED_BY]: PROVISIONER } },
      spec: {
        claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name, uid },
        capacity: { storage: resources.requests.storage },
        accessModes,
        volumeMode,
        storageClassName,
        persistentVolumeReclaimPolicy: kind.reclaimPolicy,
        hostPath: { path: `/simulated/${uid}` },
      },
    });
  };
  return reconcile(simulation, '/api/v1/persistentvolumeclaims', Claim, provision, {
    onGone: ({ metadata }) =>
      void rm(join(claimsFolder, metadata.uid), { recursive: true, force: true }).catch(ignore),
  });
}

export function deleteReleasedVolumes(simulation: Simulation): Promise<void> {
  return reconcile(simulation, VOLUMES, Volume, async ({ metadata, spec, status }) => {
    const isOurs = metadata.annotations?.[PROVISIONED_BY] === PROVISIONER && !metadata.deletionTimestamp;
    if (!isOurs || status.phase !== 'Released' || spec.persistentVolumeReclaimPolicy !== 'Delete') return;
    await write(simulation.client, 'DELETE', `${VOLUMES}/${metadata.name}`, {});
  });
}
