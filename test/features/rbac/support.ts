import { readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { eventually } from '../../support/far-end.js';
import { direct } from '../../support/sandbox.js';

export const RBAC = 'rbac.authorization.k8s.io';
export const east = direct('c-m-east');

export const accountUser = (namespace: string) => `system:serviceaccount:${namespace}:operator`;

export const rule = (group: string, resource: string, verbs: string, more = {}) => ({
  apiGroups: [group],
  resources: [resource],
  verbs: verbs.split(' '),
  ...more,
});

export const role = (name: string, rules: object[], namespace?: string) => ({
  apiVersion: `${RBAC}/v1`,
  kind: namespace === undefined ? 'ClusterRole' : 'Role',
  metadata: { name, namespace },
  rules,
});

export const rolesIn = (file: string): any[] =>
  parseAllDocuments(readFileSync(file, 'utf8'), { version: '1.1' }).map((document) => document.toJS());

export async function mustCreate(collection: string, object: object) {
  const { status, body } = await east.create(collection, object);
  if (status !== 201) throw new Error(`cannot create in ${collection}: ${body.message}`);
  return body;
}

/** Creates the service account `operator`, and gives it as `--service-account` takes it. */
export async function newAccount(namespace: string): Promise<string> {
  await mustCreate(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name: 'operator' } });
  return `${namespace}/operator`;
}

/** Asks the real authorizer. */
export async function isAllowed(user: string, attributes: object): Promise<boolean> {
  const kind = 'path' in attributes ? 'nonResourceAttributes' : 'resourceAttributes';
  const spec = { user, groups: ['system:authenticated'], [kind]: attributes };
  return (await mustCreate('/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status.allowed;
}

/** Binds the namespace's account to new copies of the roles, and waits until the authorizer knows. */
export async function grant(accountNamespace: string, roles: any[]): Promise<void> {
  const subjects = [{ kind: 'ServiceAccount', namespace: accountNamespace, name: 'operator' }];
  for (const [index, { kind, metadata, rules }] of roles.entries()) {
    const { namespace } = metadata;
    const name = `${accountNamespace}-${index}`;
    const collection = `/apis/${RBAC}/v1/${namespace ? `namespaces/${namespace}/role` : 'clusterrole'}`;
    // The authorizer's caches lag. A right that means nothing shows when they have the role and its binding.
    const witness = rule('witness.example', name, 'get');
    await mustCreate(`${collection}s`, { metadata: { name }, rules: [...rules, witness] });
    await mustCreate(`${collection}bindings`, { metadata: { name }, roleRef: { kind, name }, subjects });
    const asked = { verb: 'get', group: 'witness.example', resource: name, namespace };
    await eventually(() => isAllowed(accountUser(accountNamespace), asked));
  }
}
