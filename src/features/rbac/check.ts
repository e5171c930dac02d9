import type { Logger } from '../../base/logger.js';
import { describeGrant, describeNeed, keyOf, type Need, spellResource } from './need.js';
import type { GivenRoles } from './role-manifests.js';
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
  #given: GivenRoles = { roles: [], holder: undefined };
  readonly #logger: Logger;
  readonly #used = new Set<Grant>();
  readonly #missing = new Map<string, { need: Need; lack: string }>();
  /** One call of each kind, for the hints about roles that are read later. */
  readonly #seen = new Map<string, Need>();
  /** The grants that fit a permission under some name, so that a call does not search every rule. */
  readonly #candidates = new Map<string, Grant[]>();

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  get missing(): string[] {
    return [...this.#missing.values()].map(({ lack }) => lack);
  }

  /** What was missing and is granted by these no longer counts. */
  use(given: GivenRoles): void {
    if (given.holder && given.holder !== this.#given.holder)
      this.#logger.info(`--rbac-check: counting the roles that are bound to ${given.holder}`);
    this.#given = given;
    this.#candidates.clear();
    this.#used.clear();
    for (const need of this.#seen.values()) this.#isGranted(need);
    for (const [key, { need }] of this.#missing) if (this.#isGranted(need)) this.#missing.delete(key);
  }

  #isGranted(need: Need): boolean {
    const granting = this.#candidatesFor(need).filter((grant) => covers(grant, need));
    for (const grant of granting) this.#used.add(grant);
    return granting.length > 0;
  }

  #candidatesFor(need: Need): Grant[] {
    const candidates =
      this.#candidates.get(keyOf(need)) ??
      this.#given.roles
        .filter((role) => role.appliesIn(need.namespace))
        .flatMap(({ grants }) => grants.filter((grant) => covers({ ...grant, names: [] }, need)));
    this.#candidates.set(keyOf(need), candidates);
    return candidates;
  }

  judge(need: Need): void {
    this.#seen.set(keyOf(need), need);
    if (this.#isGranted(need) || isOpenToEveryone(need) || this.#missing.has(keyOf(need))) return;

    const isNameOnly = this.#candidatesFor(need).length > 0;
    const lack = isNameOnly
      ? `${describeNeed(need)} (not in resourceNames)`
      : describeNeed({ ...need, name: '' });
    this.#missing.set(keyOf(need), { need, lack });
    this.#logger.error(`--rbac-check: missing grant to ${lack}. ${describeGrant(need)}`, { ...need });
  }

  summarise(): void {
    for (const { title, grants } of this.#given.roles) {
      const unused = grants.filter((grant) => !this.#used.has(grant));
      if (unused.length === 0) continue;
      this.#logger.info(`--rbac-check: hint: unused in ${title}: ${listGrants(unused)}`);
    }
    const { size } = this.#missing;
    const roles = this.#given.holder ? `the roles of ${this.#given.holder}` : 'the roles';
    if (size === 0) this.#logger.info(`--rbac-check passed: ${roles} cover every call`);
    else this.#logger.error(`--rbac-check failed: ${roles} lack ${size} ${size === 1 ? 'grant' : 'grants'}`);
  }
}
