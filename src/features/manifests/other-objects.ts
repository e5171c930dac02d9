import * as v from 'valibot';
import type { KubeObject, Manifest } from '../../base/files/manifests.js';
import { checkAddress, groupOf, isBuiltIn } from '../../kube/apply.js';
import { CRD_KIND } from '../../kube/crd.js';
import { inFile } from './manifest.js';
import { WEBHOOK_KINDS } from './webhooks.js';

/** One of `--apply` that is no CRD. */
export interface OtherObject extends Manifest {
  /** The operator cannot start without it, so it does not wait for the operator's webhooks. */
  readonly isFoundation: boolean;
}

const ACCOUNT_KINDS = /^(Namespace|ServiceAccount|(Cluster)?Role(Binding)?)$/;

const Service = v.object({ service: v.object({ name: v.string() }) });
const Hooks = v.object({ webhooks: v.array(v.object({ clientConfig: v.unknown() })) });

/** The API server itself would call a Pod for it, and fail other calls while there is none. */
export function callsService(object: KubeObject): boolean {
  if (object.kind === 'APIService') return v.is(Service, object['spec']);
  if (!WEBHOOK_KINDS.test(object.kind) || !v.is(Hooks, object)) return false;
  return object.webhooks.some(({ clientConfig }) => v.is(Service, clientConfig));
}

/** Takes the manifests of one path. */
export function objectsAmong(all: readonly Manifest[]): OtherObject[] {
  const manifests = all.filter(
    ({ object }) => object.kind !== CRD_KIND && groupOf(object) !== 'kustomize.config.k8s.io',
  );
  for (const { file, object } of manifests) {
    try {
      checkAddress(object);
    } catch (error) {
      throw inFile(file, error);
    }
  }
  const isInstallation =
    manifests.some(({ object }) => object.kind === 'Deployment') &&
    manifests.some(({ object }) => callsService(object));
  return manifests.map((manifest) => ({
    ...manifest,
    isFoundation: isBuiltIn(manifest.object) && (isInstallation || ACCOUNT_KINDS.test(manifest.object.kind)),
  }));
}
