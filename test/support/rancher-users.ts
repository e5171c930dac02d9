import { randomBytes } from 'node:crypto';
import * as v from 'valibot';
import { poll } from '../../src/base/waiting.js';
import { mintToken } from '../../src/sandbox/front/model.js';
import type { OpenSandbox } from '../../src/sandbox/open.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const READ = ['get', 'list', 'watch'];

export type RancherRole = 'cluster-owner' | 'project-owner' | 'member';

export interface RancherUser {
  readonly name: string;
  readonly token: string;
}

export interface Membership {
  /** The first downstream one by default. */
  readonly cluster?: string;
  /** Those of a project owner's project. They must exist. */
  readonly namespaces?: readonly string[] | undefined;
}

function clusterRules(role: RancherRole, namespaces: readonly string[]): object[] {
  if (role === 'cluster-owner')
    return [
      { apiGroups: ['*'], resources: ['*'], verbs: ['*'] },
      { nonResourceURLs: ['*'], verbs: ['*'] },
    ];
  const own = { apiGroups: [''], resources: ['namespaces'], resourceNames: namespaces, verbs: ['*'] };
  return [
    { apiGroups: [''], resources: ['nodes', 'persistentvolumes'], verbs: READ },
    { apiGroups: ['storage.k8s.io'], resources: ['storageclasses'], verbs: READ },
    ...(namespaces.length > 0 ? [own] : []),
  ];
}

/** Makes a user who is not an administrator. As in Rancher, the user's rights are roles in the downstream cluster. */
export async function addUser(
  { model, planes, clusters }: OpenSandbox,
  role: RancherRole,
  { cluster = clusters[1]!.context, namespaces = [] }: Membership = {},
): Promise<RancherUser> {
  const { client } = planes.get(cluster)!;
  const name = `u-${randomBytes(5).toString('hex')}`;
  const create = (collection: string, fields: object) =>
    client.json('POST', `${RBAC}/${collection}`, v.unknown(), { body: { metadata: { name }, ...fields } });
  const bind = (collection: string, roleName: string) =>
    create(collection, {
      roleRef: { kind: 'ClusterRole', name: roleName },
      subjects: [{ kind: 'User', name }],
    });
  // The API server's check of rights follows a moment after a binding.
  async function untilAllowed(resource: string, namespace?: string): Promise<void> {
    const body = { spec: { user: name, resourceAttributes: { verb: 'list', resource, namespace } } };
    const Review = v.object({ status: v.object({ allowed: v.boolean() }) });
    const ask = () =>
      client.json('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', Review, { body });
    await poll(async () => (await ask()).status.allowed, { pauseMs: 10, timeoutMs: 30_000 });
  }

  const project = role === 'project-owner' ? namespaces : [];
  await create('clusterroles', { rules: clusterRules(role, project) });
  await bind('clusterrolebindings', name);
  await untilAllowed('nodes');
  for (const namespace of project) {
    await bind(`namespaces/${namespace}/rolebindings`, 'cluster-admin');
    await untilAllowed('pods', namespace);
  }
  return { name, token: mintToken(model, { user: { name, cluster } }) };
}
