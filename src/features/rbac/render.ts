import { dump } from 'js-yaml';
import type { UsedPermission } from '../../kube/permission.js';
import { isUrl } from './need.js';

export const HEADING = 'Written by kdevproxy --rbac-out: the permissions that one run used.';

/** The same for every run, so that two files differ only in their rules. */
const ROLE_NAME = 'kdevproxy-operator';

interface Rule extends Omit<UsedPermission, 'verb'> {
  readonly verbs: string[];
}

/** One rule a resource, so that a new permission changes one place. `permissions` is sorted. */
function rulesOf(permissions: readonly UsedPermission[]): Rule[] {
  const rules: Rule[] = [];
  for (const { verb, group, resource, namespace } of permissions) {
    const last = rules.at(-1);
    if (last?.resource === resource && last.group === group && last.namespace === namespace) {
      last.verbs.push(verb);
    } else {
      rules.push({ group, resource, namespace, verbs: [verb] });
    }
  }
  return rules;
}

/** Quotes as Go does, in ASCII, what controller-gen would read as syntax or what could end the comment. */
function markerValue(value: string): string {
  if (/^[a-z/][\w./-]*$/i.test(value)) return value;
  const escape = (character: string) => `\\U${character.codePointAt(0)!.toString(16).padStart(8, '0')}`;
  return JSON.stringify(value).replace(/[^ -~]/gu, escape);
}

function marker(rule: Rule): string {
  const subject = isUrl(rule)
    ? `urls=${markerValue(rule.resource)}`
    : `groups=${markerValue(rule.group)},resources=${markerValue(rule.resource)}`;
  const namespace = rule.namespace && `,namespace=${markerValue(rule.namespace)}`;
  return `+kubebuilder:rbac:${subject},verbs=${rule.verbs.map(markerValue).join(';')}${namespace}`;
}

function role(namespace: string, rules: readonly Rule[]): string {
  const object = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: namespace ? 'Role' : 'ClusterRole',
    metadata: { name: ROLE_NAME, ...(namespace && { namespace }) },
    rules: rules.map((rule) =>
      isUrl(rule)
        ? { nonResourceURLs: [rule.resource], verbs: rule.verbs }
        : { apiGroups: [rule.group], resources: [rule.resource], verbs: rule.verbs },
    ),
  };
  return dump(object, { flowLevel: 3, lineWidth: -1, quotingType: '"' });
}

/** A ClusterRole and a Role for each namespace, after the same rules as markers in a comment. */
export function renderRoles(permissions: readonly UsedPermission[]): string {
  const rules = rulesOf(permissions);
  // kubectl refuses a file with no object, so an idle run gives an empty ClusterRole.
  const byNamespace = new Map<string, Rule[]>(rules.length > 0 ? [] : [['', []]]);
  for (const rule of rules)
    byNamespace.set(rule.namespace, [...(byNamespace.get(rule.namespace) ?? []), rule]);
  const comment = [HEADING, ...rules.map(marker)].map((line) => `# ${line}\n`).join('');
  return comment + [...byNamespace].map(([namespace, own]) => role(namespace, own)).join('---\n');
}

/** A Go file for controller-gen, which wants these markers apart from any declaration. */
export function renderMarkers(permissions: readonly UsedPermission[], goPackage: string): string {
  const markers = rulesOf(permissions).map((rule) => `// ${marker(rule)}\n`);
  return `// ${HEADING}\n\npackage ${goPackage}\n${markers.length > 0 ? '\n' : ''}${markers.join('')}`;
}
