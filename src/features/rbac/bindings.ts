import * as v from 'valibot';
import type { Manifest } from '../../base/files/manifests.js';
import { groupsOf } from '../../cluster/accounts.js';
import { Metadata, parseRbacObject, Text } from './objects.js';

/** What kubebuilder writes where kustomize later puts the real namespace. */
const PLACEHOLDER_NAMESPACE = 'system';
const ACCOUNT_USER = /^system:serviceaccount:([^:]*):([^:]+)$/;
const OPERATOR_NAME = /operator|controller|manager/;

const fields = <Entries extends v.ObjectEntries>(entries: Entries) =>
  v.strictObject(entries, `is not one of ${Object.keys(entries).join(', ')}`);

const Subject = fields({ kind: Text, apiGroup: Text, name: Text, namespace: Text });
const Binding = fields({
  apiVersion: Text,
  kind: v.string(),
  metadata: Metadata,
  roleRef: fields({ apiGroup: Text, kind: Text, name: Text }),
  subjects: v.nullish(v.array(Subject, 'must be a list'), []),
});
export type Binding = v.InferOutput<typeof Binding>;

const Workload = v.object({
  spec: v.object({ template: v.object({ spec: v.object({ serviceAccountName: v.string() }) }) }),
});

/** A service account, or without a namespace a user. */
export interface Account {
  readonly name: string;
  readonly namespace?: string;
}

export const isAnywhere = (namespace: string): boolean => ['', PLACEHOLDER_NAMESPACE].includes(namespace);

export function describeAccount({ name, namespace }: Account): string {
  return namespace === undefined
    ? `the user ${name}`
    : `the service account ${namespace && `${namespace}/`}${name}`;
}

export function accountOfUser(user: string): Account {
  const [, namespace, name] = ACCOUNT_USER.exec(user) ?? [];
  return name ? { name, namespace: namespace ?? '' } : { name: user };
}

export function bindingsAmong(manifests: readonly Manifest[]): Binding[] {
  return manifests
    .filter(({ object }) => /^(Cluster)?RoleBinding$/.test(object.kind))
    .map((manifest) => parseRbacObject(Binding, manifest));
}

function accountsIn({ subjects, metadata }: Binding): Account[] {
  return subjects.flatMap(({ kind, name, namespace }) => {
    if (kind === 'ServiceAccount') return [{ name, namespace: namespace || metadata.namespace }];
    return kind === 'User' ? [accountOfUser(name)] : [];
  });
}

function isSame(one: Account, other: Account): boolean {
  if (one.name !== other.name) return false;
  if (one.namespace === undefined || other.namespace === undefined) return one.namespace === other.namespace;
  return one.namespace === other.namespace || isAnywhere(one.namespace) || isAnywhere(other.namespace);
}

/** `groups` are those that a flag adds to what every account has. */
export function reaches(binding: Binding, account: Account, groups: readonly string[]): boolean {
  const { namespace } = account;
  const own = namespace === undefined ? [] : groupsOf(namespace);
  const all = ['system:authenticated', ...own, ...groups];
  return (
    accountsIn(binding).some((each) => isSame(each, account)) ||
    binding.subjects.some(({ kind, name }) => kind === 'Group' && all.includes(name))
  );
}

/** The accounts that the operator may have, going by the flags and the files. With luck there is one. */
export function operatorAccounts(
  bindings: readonly Binding[],
  manifests: readonly Manifest[],
  given: Account | undefined,
): Account[] {
  const bound = bindings.flatMap(accountsIn);
  const all = bound.filter((each, index) => bound.findIndex((other) => isSame(each, other)) === index);
  if (given) {
    // kustomize puts a prefix before the name that config/rbac has.
    const isPrefixed = ({ name, namespace }: Account) =>
      namespace !== undefined && isAnywhere(namespace) && given.name.endsWith(`-${name}`);
    return [all.find((each) => isSame(each, given)) ? given : (all.find(isPrefixed) ?? given)];
  }
  const running = manifests.flatMap(({ object }) =>
    /^(Deployment|StatefulSet)$/.test(object.kind) && v.is(Workload, object)
      ? [object.spec.template.spec.serviceAccountName]
      : [],
  );
  const preferences = [
    ({ namespace }: Account) => namespace !== undefined,
    ({ name }: Account) => running.includes(name),
    ({ name }: Account) => OPERATOR_NAME.test(name),
  ];
  return preferences.reduce((left, fits) => (left.some(fits) ? left.filter(fits) : left), all);
}
