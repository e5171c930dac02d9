// Takes out of an object what differs from one run to the next whatever the operator does.
import { isMapping } from '../../base/mapping.js';
import { differencesOf } from '../../observe/diffs/differences.js';
import type { Spot } from '../../observe/hiding/in-object.js';
import type { Collection, Stored } from './life.js';

type Kind = Omit<Collection, 'cluster'>;

const DAY_MS = 86_400_000;
/** What lies deeper is compared as one text. */
const MAX_PATH = 300;

export const UID = /\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b/g;
export const ISO_TIME = /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?/g;
const OTHER_TIME =
  /\b\d\d:\d\d:\d\d(?:\.\d+)?\b|(?<!\d)20\d\d-?[01]\d-?[0-3]\d[Tt_-]?[0-2]\d[.-]?[0-5]\d(?:[.-]?\d\d)?/g;
/** Since 1970, in seconds or a finer unit. */
const EPOCH_TIME = /(?<![\d.])(\d{10})(?:\d{3}){0,3}(?:\.\d+)?(?!\d)/g;
/** Go prints a time with the reading of its monotonic clock. */
const MONOTONIC_READING = / m=[+-]\d+\.\d+/g;

/** Paths with `[]` for any item, in every kind. */
const DROPPED = new RegExp(
  [
    /^(?:apiVersion|kind)$/,
    /^metadata\.(?:name|generateName|namespace|uid|resourceVersion|generation|creationTimestamp|managedFields)$/,
    // They count how often something changed on the way.
    /\.deployment\.kubernetes\.io\/revision(?:-history)?$|\.deprecated\.daemonset\.template\.generation$/,
    // Words for people. The condition's status and reason are compared.
    /[cC]onditions\[\]\.message$/,
  ]
    .map(({ source }) => source)
    .join('|'),
);

/** What Kubernetes allots, or works out from objects that are compared anyway. */
const DROPPED_BY_RESOURCE: Readonly<Record<string, RegExp>> = {
  'pods.': /^spec\.nodeName$|^status\.(?!phase$)|\.(?:controller-revision-hash|pod-template-generation)$/,
  'services.': /^spec\.(?:clusterIPs|healthCheckNodePort|ports\[\]\.nodePort)$|^status$/,
  'nodes.': /^status$/,
  'deployments.apps': /^status\.(?:conditions|collisionCount)$/,
  'statefulsets.apps': /^status\.(?:\w+Revision|collisionCount)$/,
  'persistentvolumes.': /^spec\.claimRef\.resourceVersion$/,
  'persistentvolumeclaims.': /\.volume\.kubernetes\.io\/selected-node$/,
  'customresourcedefinitions.apiextensions.k8s.io': /^spec\.versions\[\]\.schema$|^status$/,
};

export function withoutTimes(text: string): string {
  if (!/\d\d/.test(text)) return text;
  const isNear = (seconds: string) => Math.abs(Number(seconds) * 1000 - Date.now()) < 4000 * DAY_MS;
  return text
    .replace(ISO_TIME, '<time>')
    .replace(EPOCH_TIME, (whole, seconds: string) => (isNear(seconds) && !isRound(whole) ? '<time>' : whole))
    .replace(OTHER_TIME, '<time>')
    .replace(MONOTONIC_READING, '');
}

/** A size in bytes can look like a time. */
const isRound = (digits: string) =>
  digits.endsWith('000000') || (digits.length === 10 && Number(digits) % 2 ** 20 === 0);

/** A rewriting of every key and text. It is told the path, with `[]` for any item. */
export type Rewrite = (text: string, path: string) => string;

const bySpelling = (items: readonly unknown[]) =>
  items
    .map((item) => [JSON.stringify(item), item] as const)
    .toSorted(([one], [other]) => (one < other ? -1 : 1))
    .map(([, item]) => item);

/** The order of a list counts only on a command line: many are built from a map, or in the order of events. */
function tidy(kind: Kind, object: Stored, rewrite: Rewrite): object {
  const dropped = DROPPED_BY_RESOURCE[`${kind.resource}.${kind.group}`];
  function visit(value: unknown, path: string): unknown {
    if (typeof value === 'string') {
      if (path === 'spec.clusterIP' && value !== 'None') return '<address>';
      return withoutTimes(rewrite(value, path)).replace(/(?<=^kube-api-access-)\w{5}$/, '0');
    }
    if (typeof value === 'number') {
      // How many generations it took does not count, only whether the status has caught up.
      if (path.endsWith('.observedGeneration'))
        return value === object.metadata.generation ? '<the latest>' : '<an earlier one>';
      return withoutTimes(String(value)) === '<time>' ? '<time>' : value;
    }
    if (path.length > MAX_PATH) return JSON.stringify(value);
    if (Array.isArray(value)) {
      const items = value.map((item) => visit(item, `${path}[]`));
      return /\.(?:args|command)$/.test(path) ? items : bySpelling(items);
    }
    return isMapping(value) ? visitFields(value, path) : value;
  }
  function visitFields(value: Readonly<Record<string, unknown>>, path: string): object {
    const entries = Object.keys(value)
      .toSorted()
      .flatMap((key) => {
        const place = path ? `${path}.${key}` : key;
        if (DROPPED.test(place) || dropped?.test(place)) return [];
        const kept = visit(value[key], place);
        const isEmpty = kept === null || (typeof kept === 'object' && Object.keys(kept).length === 0);
        return isEmpty ? [] : [[withoutTimes(rewrite(key, '')), kept] as const];
      });
    return Object.fromEntries(entries);
  }
  return visitFields(object, '');
}

/** Plain values by their paths. */
export type Fields = ReadonlyMap<string, Spot>;

export function fieldsOf(kind: Kind, object: Stored, rewrite: Rewrite = (text) => text): Fields {
  const leaves = differencesOf(undefined, tidy(kind, object, rewrite));
  return new Map(
    leaves.flatMap(({ path, after }) => (typeof after!.value === 'object' ? [] : [[path, after!]])),
  );
}

export const differingPaths = (one: Fields, other: Fields): string[] =>
  [...new Set([...one.keys(), ...other.keys()])].filter(
    (path) => one.get(path)?.value !== other.get(path)?.value,
  );

/** The paths at which two versions of one object differ by more than a time. */
export const changedPaths = (kind: Kind, before: Stored, after: Stored): string[] =>
  differingPaths(fieldsOf(kind, before), fieldsOf(kind, after));
