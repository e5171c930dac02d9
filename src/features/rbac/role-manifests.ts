import { KdevproxyError } from '../../base/errors.js';
import type { Manifest } from '../../base/files/manifests.js';
import { termsIn } from '../../kube/selector.js';
import { type Account, bindingsAmong, describeAccount, operatorAccounts, reaches } from './bindings.js';
import { boundRoles, caveats, type GivenRole, toGivenRole } from './given-role.js';
import { parseRbacObject, RoleObject } from './objects.js';

export const RBAC_KINDS = /^(Cluster)?Role(Binding)?$/;

/** One rule's lists multiply. The largest real roles have a few thousand grants in all. */
const MAX_GRANTS = 200_000;
/** Each binding, and each label that a role aggregates by, is compared with every role. */
const MAX_OBJECTS = 5000;
const MAX_SELECTOR_TERMS = 100;

/** What the files grant the operator. */
export interface GivenRoles {
  readonly roles: readonly GivenRole[];
  /** As in "the service account demo/operator". Nothing if the files bind no account. */
  readonly holder: string | undefined;
}

export interface RoleContext {
  /** The flags' identity, if they give one. */
  readonly account: Account | undefined;
  readonly groups: readonly string[];
  /** The paths, for messages. */
  readonly where: string;
  readonly warn: (message: string) => void;
}

/** Other APIs have a kind called Role too. */
function isRbac({ object: { apiVersion } }: Manifest): boolean {
  return typeof apiVersion !== 'string' || apiVersion.startsWith('rbac.authorization.k8s.io/');
}

const isRole = ({ object }: Manifest) => /^(Cluster)?Role$/.test(object.kind);

/** A typing mistake here would otherwise show only as missing grants, or make every role count. */
function checkTypes(manifests: readonly Manifest[], warn: RoleContext['warn']): void {
  for (const manifest of manifests.filter(({ object }) => 'rules' in object || 'roleRef' in object)) {
    const { file, object } = manifest;
    const isKnown = RBAC_KINDS.test(object.kind);
    if (isKnown && !isRbac(manifest)) {
      const version = JSON.stringify(object.apiVersion);
      warn(`a ${object.kind} in ${file} has the apiVersion ${version}; it does not count`);
    } else if (!isKnown && isRbac(manifest) && object.apiVersion) {
      const [what, suffix] = 'rules' in object ? ['rules', ''] : ['a binding', 'Binding'];
      throw new KdevproxyError(
        'INVALID_FILE',
        `${file} has ${what} of the kind ${JSON.stringify(object.kind)}`,
        {
          hint: `Write Role${suffix} or ClusterRole${suffix}.`,
        },
      );
    }
  }
}

const tooMany = (where: string, limit: string) =>
  new KdevproxyError('INVALID_FILE', `the roles in ${where} are past the limit of ${limit}`, {
    hint: "Name only the operator's own roles.",
  });

function checkAmount(roles: readonly RoleObject[], where: string): void {
  if (roles.length === 0) {
    throw new KdevproxyError('INVALID_FILE', `--rbac-check found no Role or ClusterRole in ${where}`, {
      hint: 'Name the file or folder that has them, such as config/rbac.',
    });
  }
  const selectors = roles.flatMap(({ aggregationRule }) => aggregationRule?.clusterRoleSelectors ?? []);
  if (selectors.reduce((sum, selector) => sum + termsIn(selector), 0) > MAX_SELECTOR_TERMS)
    throw tooMany(where, `${MAX_SELECTOR_TERMS} labels to aggregate by`);
  const sizeOf = ({ verbs, apiGroups, resources, nonResourceURLs }: RoleObject['rules'][number]) =>
    verbs.length * (apiGroups.length * resources.length + nonResourceURLs.length);
  if (roles.flatMap(({ rules }) => rules).reduce((sum, rule) => sum + sizeOf(rule), 0) <= MAX_GRANTS) return;
  throw tooMany(where, `${MAX_GRANTS} grants`);
}

/** Without bindings every role counts. With them, only what reaches the operator's account does. */
export function rolesAmong(all: readonly Manifest[], context: RoleContext): GivenRoles {
  const { where, groups, warn } = context;
  checkTypes(all, warn);
  const manifests = all.filter(isRbac);
  const parts = manifests.flatMap(({ object }) => [object['subjects']].flat());
  if (parts.length > MAX_OBJECTS) throw tooMany(where, `${MAX_OBJECTS} roles and subjects of bindings`);
  const roles = manifests.filter(isRole).map((manifest) => parseRbacObject(RoleObject, manifest));
  checkAmount(roles, where);
  const bindings = bindingsAmong(manifests);
  const hasSubjects = bindings.some(({ subjects }) => subjects.length > 0);
  const accounts = hasSubjects ? operatorAccounts(bindings, all, context.account) : [];
  if (accounts.length === 0) {
    if (hasSubjects)
      warn(
        `the bindings in ${where} name no account, so every role counts. Name one with --service-account.`,
      );
    for (const caveat of caveats(roles, bindings)) warn(caveat);
    return { roles: roles.map((role) => toGivenRole(role, roles)), holder: undefined };
  }
  const holder = accounts.map(describeAccount).join(' or ');
  if (accounts.length > 1)
    warn(`counting what reaches ${holder}. Name the operator's with --service-account.`);
  const reaching = bindings.filter((binding) => accounts.some((each) => reaches(binding, each, groups)));
  if (reaching.length === 0) {
    const bound = operatorAccounts(bindings, all, undefined).map(describeAccount).join(' and ');
    warn(`no binding in ${where} reaches ${holder}, so no role counts${bound && `. They are for ${bound}.`}`);
  }
  for (const caveat of caveats(roles, reaching)) warn(caveat);
  return { roles: boundRoles(roles, reaching), holder };
}
