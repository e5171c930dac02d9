import { isUrl, type Need } from './need.js';

/** One verb on one resource or URL, as a rule spells them, so each part can have a wildcard. */
export interface Grant {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly isUrl: boolean;
  /** Empty for every name. */
  readonly names: readonly string[];
}

export interface PolicyRule {
  readonly verbs: readonly string[];
  readonly apiGroups?: readonly string[];
  readonly resources?: readonly string[];
  readonly resourceNames?: readonly string[];
  readonly nonResourceURLs?: readonly string[];
}

export function grantsOf(rule: PolicyRule): Grant[] {
  const { verbs, apiGroups = [], resources = [], resourceNames: names = [], nonResourceURLs = [] } = rule;
  const subjects = [
    ...apiGroups.flatMap((group) => resources.map((resource) => ({ group, resource, isUrl: false, names }))),
    ...nonResourceURLs.map((resource) => ({ group: '', resource, isUrl: true, names: [] })),
  ];
  return subjects.flatMap((subject) => verbs.map((verb) => ({ ...subject, verb })));
}

const fits = (pattern: string, value: string) => pattern === '*' || pattern === value;

function fitsUrl(pattern: string, path: string): boolean {
  return pattern === path || (pattern.endsWith('*') && path.startsWith(pattern.replace(/\*+$/, '')));
}

/** A wildcard can stand before a subresource, but not for one: `pods/*` matches nothing. */
function fitsResource(pattern: string, resource: string): boolean {
  return fits(pattern, resource) || (pattern.startsWith('*/') && resource.endsWith(pattern.slice(1)));
}

/** Decides as the RBAC authorizer does; a test compares the two. The namespace is the role's matter. */
export function covers(grant: Grant, need: Need): boolean {
  if (!fits(grant.verb, need.verb) || grant.isUrl !== isUrl(need)) return false;
  if (grant.isUrl) return fitsUrl(grant.resource, need.resource);
  return (
    fits(grant.group, need.group) &&
    fitsResource(grant.resource, need.resource) &&
    (grant.names.length === 0 || grant.names.includes(need.name))
  );
}

/** The default roles system:discovery, system:public-info-viewer and system:basic-user. */
const EVERYONE = [
  {
    verbs: ['get'],
    nonResourceURLs: [
      ...['/api', '/apis', '/openapi'].flatMap((root) => [root, `${root}/*`]),
      '/healthz',
      '/livez',
      '/readyz',
      '/version',
      '/version/',
    ],
  },
  {
    verbs: ['create'],
    apiGroups: ['authorization.k8s.io'],
    resources: ['selfsubjectaccessreviews', 'selfsubjectrulesreviews'],
  },
  { verbs: ['create'], apiGroups: ['authentication.k8s.io'], resources: ['selfsubjectreviews'] },
].flatMap(grantsOf);

export const isOpenToEveryone = (need: Need) => EVERYONE.some((grant) => covers(grant, need));
