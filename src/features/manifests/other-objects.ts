import * as v from 'valibot';
import type { KubeObject, Manifest } from '../../base/files/manifests.js';
import { checkAddress, groupOf, isBuiltIn } from '../../kube/apply.js';
import { CRD_KIND } from '../../kube/crd.js';
import type { OwnDeployment } from '../../project/own-deployment.js';
import { inFile, nameOf } from './manifest.js';
import { WEBHOOK_KINDS } from './webhooks.js';

/** An object to apply that is no CRD. */
export interface OtherObject extends Manifest {
  /** The operator cannot start without it, so it does not wait for the operator's webhooks. */
  readonly isFoundation: boolean;
  /** Nobody asked for it, so a failure is a warning. */
  readonly isUnasked?: boolean;
}

const ACCOUNT_KINDS = /^(Namespace|ServiceAccount|(Cluster)?Role(Binding)?)$/;
/** What a workload needs beside its account. None of these runs anything, or has a say in other writes. */
const SUPPORT_KINDS = /^(ConfigMap|Secret|Service|PersistentVolumeClaim|PriorityClass)$/;

const Service = v.object({ service: v.object({ name: v.string() }) });
const Hooks = v.object({ webhooks: v.array(v.object({ clientConfig: v.unknown() })) });

/** The API server itself would call a Pod for it, and fail other calls while there is none. */
export function callsService(object: KubeObject): boolean {
  if (object.kind === 'APIService') return v.is(Service, object['spec']);
  if (!WEBHOOK_KINDS.test(object.kind) || !v.is(Hooks, object)) return false;
  return object.webhooks.some(({ clientConfig }) => v.is(Service, clientConfig));
}

/** Throws unless it has a name. `namespace` is for one that names none. */
function placed({ file, object }: Manifest, namespace: string | undefined): Manifest {
  try {
    const { metadata } = checkAddress(object);
    if (!namespace || metadata.namespace) return { file, object };
    return { file, object: { ...object, metadata: { ...metadata, namespace } } };
  } catch (error) {
    throw inFile(file, error);
  }
}

/** Takes the manifests of one path of `--apply`. */
export function objectsAmong(all: readonly Manifest[], namespace: string | undefined): OtherObject[] {
  const manifests = all
    .filter(({ object }) => object.kind !== CRD_KIND && groupOf(object) !== 'kustomize.config.k8s.io')
    .map((each) => placed(each, namespace));
  const isInstallation =
    manifests.some(({ object }) => object.kind === 'Deployment') &&
    manifests.some(({ object }) => callsService(object));
  return manifests.map((manifest) => ({
    ...manifest,
    isFoundation: isBuiltIn(manifest.object) && (isInstallation || ACCOUNT_KINDS.test(manifest.object.kind)),
  }));
}

/** The project's own workloads among the manifests of their source, and what they need in order to start. */
export function ownObjectsAmong(
  all: readonly Manifest[],
  workloads: readonly OwnDeployment[],
  namespace: string | undefined,
): OtherObject[] {
  const isNeeded = (manifest: Manifest) => {
    const { kind } = manifest.object;
    if (workloads.some((own) => own.kind === kind && own.name === nameOf(manifest))) return true;
    return !!nameOf(manifest) && (ACCOUNT_KINDS.test(kind) || SUPPORT_KINDS.test(kind));
  };
  return all
    .filter((each) => isBuiltIn(each.object) && isNeeded(each))
    .map((each) => ({ ...placed(each, namespace), isFoundation: true, isUnasked: true }));
}
