import * as v from 'valibot';
import { invalidOption } from '../base/errors.js';
import type { CallOptions, KubeClient } from './client.js';

export interface ApiResource {
  readonly group: string;
  readonly version: string;
  /** The plural, as in URLs. */
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
  /** The singular, the kind and the short names, in lower case. */
  readonly otherNames: readonly string[];
}

/** An `Accept` for an object without its content. */
export const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';

const ResourceList = v.object({
  resources: v.nullish(
    v.array(
      v.object({
        name: v.string(),
        kind: v.string(),
        namespaced: v.boolean(),
        singularName: v.optional(v.string(), ''),
        shortNames: v.nullish(v.array(v.string()), []),
      }),
    ),
    [],
  ),
});
const Version = v.object({ version: v.string() });
const GroupList = v.object({
  groups: v.array(v.object({ name: v.string(), versions: v.array(Version), preferredVersion: Version })),
});

export function groupVersionPath(group: string, version: string): string {
  return group
    ? `/apis/${encodeURIComponent(group)}/${encodeURIComponent(version)}`
    : `/api/${encodeURIComponent(version)}`;
}

/** `namespace` is empty for a cluster-scoped resource, and for all namespaces. */
export function collectionPath(group: string, version: string, resource: string, namespace: string): string {
  const scope = namespace && `/namespaces/${encodeURIComponent(namespace)}`;
  return `${groupVersionPath(group, version)}${scope}/${encodeURIComponent(resource)}`;
}

/** Any other group is a CRD's or an aggregated API's. */
export const BUILT_IN_GROUP =
  /^(|apps|autoscaling|batch|policy|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io)$/;

/** The resources of one API version, without subresources. */
export async function listResources(
  client: KubeClient,
  group: string,
  version: string,
  options?: CallOptions,
): Promise<ApiResource[]> {
  const { resources } = await client.json('GET', groupVersionPath(group, version), ResourceList, options);
  return resources
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, kind, namespaced, singularName, shortNames }) => {
      const otherNames = [singularName, kind.toLowerCase(), ...shortNames].filter(Boolean);
      return { group, version, name, kind, namespaced, otherNames };
    });
}

/** kubectl takes `NAME`, `NAME.GROUP` and `NAME.VERSION.GROUP`, in any case, and the start of a group will do. */
export function isSpelledAs(
  resource: Pick<ApiResource, 'group' | 'version' | 'name' | 'otherNames'>,
  spelling: string,
): boolean {
  const [name = '', ...qualifier] = spelling.toLowerCase().split('.');
  if (name !== resource.name && !resource.otherNames.includes(name)) return false;
  if (resource.group.startsWith(qualifier.join('.'))) return true;
  return qualifier[0] === resource.version && resource.group.startsWith(qualifier.slice(1).join('.'));
}

/** In every version, and in the server's order of preference. */
export async function listAllResources(client: KubeClient): Promise<ApiResource[]> {
  // Without the slash, Rancher's management cluster answers with a redirect.
  const { groups } = await client.json('GET', '/apis/', GroupList);
  const lists = groups.flatMap(({ name, versions, preferredVersion }) =>
    [...new Set([preferredVersion, ...versions].map(({ version }) => version))].map((version) =>
      // An aggregated API that is down must not hide the others.
      listResources(client, name, version).catch(() => []),
    ),
  );
  return (await Promise.all([listResources(client, '', 'v1'), ...lists])).flat();
}

/** The resource that kubectl would take `spelling` for. */
export async function findResource(client: KubeClient, spelling: string): Promise<ApiResource> {
  const fitting = (await listAllResources(client)).filter((resource) => isSpelledAs(resource, spelling));
  const found = fitting.find(({ group }) => spelling.toLowerCase().endsWith(`.${group}`)) ?? fitting[0];
  if (found) return found;
  throw invalidOption(
    `the cluster has no resource ${JSON.stringify(spelling)}`,
    '`kubectl api-resources` lists those that it has.',
  );
}
