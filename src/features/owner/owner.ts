import * as v from 'valibot';
import { invalidOption, KdevproxyError } from '../../base/errors.js';
import type { KubeClient } from '../../kube/client.js';
import { collectionPath, findResource } from '../../kube/discovery.js';

export interface OwnerSpelling {
  readonly resource: string;
  readonly name: string;
}

/** Without `controller` and `blockOwnerDeletion`: the first is exclusive, and the second takes a right. */
export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
}

export interface Owner {
  readonly reference: OwnerReference;
  readonly group: string;
  /** Empty for a cluster-scoped owner. */
  readonly namespace: string;
}

export function parseOwnerFlag(text: string): OwnerSpelling {
  const [, resource, name] = /^([^/\s]+)\/([^/]+)$/.exec(text) ?? [];
  if (resource && name && !/^\.\.?$/.test(name)) return { resource, name };
  throw invalidOption(
    `--owner ${JSON.stringify(text)} is not RESOURCE/NAME`,
    'Write it as in configmap/trial, and choose its namespace with -n.',
  );
}

const Stored = v.object({ metadata: v.object({ uid: v.string() }) });

/** A namespaced owner is looked for in `defaultNamespace`. */
export async function resolveOwner(
  client: KubeClient,
  { resource, name }: OwnerSpelling,
  defaultNamespace: string,
): Promise<Owner> {
  const { group, version, kind, namespaced, name: plural } = await findResource(client, resource);
  const namespace = namespaced ? defaultNamespace : '';
  const path = `${collectionPath(group, version, plural, namespace)}/${encodeURIComponent(name)}`;
  const stored = await client.find(path, Stored);
  if (!stored) {
    const where = namespace && ` in the namespace ${namespace}`;
    throw new KdevproxyError('API_ERROR', `the owner ${resource}/${name} was not found${where}`, {
      hint: `Create it first${namespace && ', or choose its namespace with -n'}.`,
      status: 404,
    });
  }
  const apiVersion = group ? `${group}/${version}` : version;
  return { reference: { apiVersion, kind, name, uid: stored.metadata.uid }, group, namespace };
}
