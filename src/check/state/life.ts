import * as v from 'valibot';

export const Stored = v.looseObject({
  metadata: v.looseObject({
    name: v.string(),
    generateName: v.optional(v.string()),
    namespace: v.optional(v.string()),
    uid: v.string(),
    resourceVersion: v.string(),
    generation: v.optional(v.number()),
    deletionTimestamp: v.optional(v.string()),
    labels: v.nullish(v.record(v.string(), v.string())),
    annotations: v.nullish(v.record(v.string(), v.string())),
    ownerReferences: v.nullish(v.array(v.looseObject({ uid: v.string() }))),
  }),
});
export type Stored = v.InferOutput<typeof Stored>;

/** One resource of one cluster. */
export interface Collection {
  readonly cluster: string;
  readonly group: string;
  readonly resource: string;
}

export interface Address extends Collection {
  readonly namespace: string;
  readonly name: string;
  readonly generateName?: string | undefined;
}

export const collectionKey = ({ cluster, group, resource }: Collection): string =>
  `${cluster} ${resource}.${group}`;

export const addressKey = (address: Address): string =>
  `${collectionKey(address)} ${address.namespace}/${address.name}`;

export interface Version {
  readonly object: Stored;
  /** The step that stored it, from 1. It is 0 for what was there before. */
  readonly step: number;
}

/** One object, from its creation to its deletion. Another of the same name is another life. */
export interface Life extends Address {
  readonly kind: string;
  readonly uid: string;
  readonly versions: Version[];
  /** What the operator did to it when it started, and so will do again after a crash. */
  readonly atStart?: 'written' | 'made' | undefined;
  end?: { readonly step: number; readonly revision: number };
}

/** All kinds of a sandbox are in one etcd, so their versions can be compared. */
export const revisionOf = ({ metadata }: Stored): number => Number(metadata.resourceVersion);

export const ownersOf = ({ metadata }: Stored): string[] =>
  (metadata.ownerReferences ?? []).map(({ uid }) => uid);

/** A life as it stands at the end of a step. */
export interface Sighting {
  readonly life: Life;
  /** Its last version, also if it is gone. */
  readonly object: Stored;
  readonly isGone: boolean;
  readonly isNew: boolean;
  /** Neither a step nor the operator's start has changed it. */
  readonly isUntouched: boolean;
  /** It was given an owner that was already on its way out, and so left to the garbage collector. */
  readonly isOrphan: boolean;
}

export type Moment = readonly Sighting[];

function doomOf(life: Life): number {
  const terminating = life.versions.find(({ object }) => object.metadata.deletionTimestamp);
  return terminating ? revisionOf(terminating.object) : (life.end?.revision ?? Infinity);
}

export function momentOf(lives: readonly Life[]): Moment {
  const byUid = new Map(lives.map((life) => [life.uid, life]));
  const orphans = new Set<Life>();
  const isLost = (uid: string, revision: number) => {
    const owner = byUid.get(uid);
    return !!owner && (orphans.has(owner) || doomOf(owner) < revision);
  };
  const getsLostOwners = ({ object }: Version, index: number, versions: readonly Version[]) => {
    const owners = ownersOf(object);
    const areNew = index === 0 || owners.join() !== ownersOf(versions[index - 1]!.object).join();
    return areNew && owners.length > 0 && owners.every((uid) => isLost(uid, revisionOf(object)));
  };
  const birth = (life: Life) => revisionOf(life.versions[0]!.object);
  // Owners are older than what they own.
  return lives
    .toSorted((one, other) => birth(one) - birth(other))
    .map((life) => {
      if (life.versions.some(getsLostOwners)) orphans.add(life);
      const { object, step } = life.versions.at(-1)!;
      const [isGone, isNew] = [!!life.end, life.versions[0]!.step > 0];
      return {
        life,
        object,
        isGone,
        isNew,
        isUntouched: step === 0 && !isGone && !life.atStart,
        isOrphan: orphans.has(life),
      };
    });
}
