import type { Logger } from '../../base/logger.js';
import { describeGrant, describeNeed, keyOf, type Need, spellResource } from './need.js';
import type { GivenRole } from './role-manifests.js';
import { covers, type Grant, isOpenToEveryone } from './rule.js';

/** As in `get, list on pods; create on events`. */
function listGrants(grants: readonly Grant[]): string {
  const verbs = new Map<string, Set<string>>();
  for (const grant of grants) {
    const subject = spellResource(grant);
    verbs.set(subject, (verbs.get(subject) ?? new Set<string>()).add(grant.verb));
  }
  return [...verbs].map(([subject, own]) => `${[...own].join(', ')} on ${subject}`).join('; ');
}

/** Compares what is used with what the given roles grant. */
export class RoleCheck {
  readonly #roles: readonly GivenRole[];
  readonly #logger: Logger;
  readonly #used = new Set<Grant>();
  readonly #missing = new Map<string, string>();
  /** The grants that fit a permission under some name, so that a call does not search every rule. */
  readonly #candidates = new Map<string, Grant[]>();

  constructor(roles: readonly GivenRole[], logger: Logger) {
    this.#roles = roles;
    this.#logger = logger;
  }

  get missing(): string[] {
    return [...this.#missing.values()];
  }

  #candidatesFor(need: Need): Grant[] {
    const candidates =
      this.#candidates.get(keyOf(need)) ??
      this.#roles
        .filter((role) => role.appliesIn(need.namespace))
        .flatMap(({ grants }) => grants.filter((grant) => covers({ ...grant, names: [] }, need)));
    this.#candidates.set(keyOf(need), candidates);
    return candidates;
  }

  judge(need: Need): void {
    const candidates = this.#candidatesFor(need);
    const granting = candidates.filter((grant) => covers(grant, need));
    for (const grant of granting) this.#used.add(grant);
    if (granting.length > 0 || isOpenToEveryone(need) || this.#missing.has(keyOf(need))) return;

    const isNameOnly = candidates.length > 0;
    const lack = isNameOnly
      ? `${describeNeed(need)} (not in resourceNames)`
      : describeNeed({ ...need, name: '' });
    this.#missing.set(keyOf(need), lack);
    this.#logger.error(`--rbac-check: missing grant to ${lack}. ${describeGrant(need)}`, { ...need });
  }

  summarise(): void {
    for (const { title, grants } of this.#roles) {
      const unused = grants.filter((grant) => !this.#used.has(grant));
      if (unused.length === 0) continue;
      this.#logger.info(`--rbac-check: hint: unused in ${title}: ${listGrants(unused)}`);
    }
    const { size } = this.#missing;
    if (size === 0) this.#logger.info('--rbac-check passed: the roles cover every call');
    else this.#logger.error(`--rbac-check failed: the roles lack ${size} ${size === 1 ? 'grant' : 'grants'}`);
  }
}
