import { NAMESPACE } from '../../cluster/names.js';
import type { UsedPermission } from '../../kube/permission.js';
import { keyOf } from './need.js';

/** The permissions used so far. */
export class Ledger {
  readonly #used = new Map<string, UsedPermission>();
  readonly #deletedNamespaces = new Set<string>();

  /** True if it is new. */
  add({ verb, group, resource, namespace }: UsedPermission): boolean {
    const permission = { verb, group, resource, namespace };
    const known = this.#used.size;
    return this.#used.set(keyOf(permission), permission).size > known;
  }

  namespaceDeleted(name: string): void {
    this.#deletedNamespaces.add(name);
  }

  #canHoldRole(namespace: string): boolean {
    return NAMESPACE.test(namespace) && !this.#deletedNamespaces.has(namespace);
  }

  /** The smallest set that covers them all, sorted by namespace, group, resource and verb. */
  smallest(): UsedPermission[] {
    const placed = new Map(
      [...this.#used.values()]
        .map((used) => (this.#canHoldRole(used.namespace) ? used : { ...used, namespace: '' }))
        .map((used) => [keyOf(used), used]),
    );
    return [...placed]
      .filter(([, used]) => !used.namespace || !placed.has(keyOf({ ...used, namespace: '' })))
      .toSorted(([one], [other]) => (one < other ? -1 : 1))
      .map(([, used]) => used);
  }
}
