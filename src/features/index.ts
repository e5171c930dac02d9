import type { OptionsOf } from '../base/options/spec.js';
import { cache } from './cache/feature.js';
import { faults } from './faults/feature.js';
import type { Feature } from './feature.js';
import { guards } from './guards/feature.js';
import { identity } from './identity/feature.js';
import { intercept } from './intercept/feature.js';
import { leases } from './leases/feature.js';
import { manifests } from './manifests/feature.js';
import { network } from './network/feature.js';
import { owner } from './owner/feature.js';
import { rbac } from './rbac/feature.js';
import { record } from './record/feature.js';
import { standIn } from './stand-in/feature.js';

/** Without `prepare`, whose type would bring every feature's insides into the library's declarations. */
const tableOf = <One extends Feature>(feature: One): { group: string; options: One['options'] } => feature;

/** In the order of the help. `shared.ts` and `seat.ts` put them to work. */
export const FEATURES = [
  tableOf(record),
  tableOf(guards),
  tableOf(faults),
  tableOf(manifests),
  tableOf(leases),
  tableOf(rbac),
  tableOf(standIn),
  tableOf(intercept),
  tableOf(network),
  tableOf(owner),
  tableOf(cache),
  tableOf(identity),
] as const;

type OptionsOfAll<List> = List extends readonly [{ options: infer Table }, ...infer Rest]
  ? OptionsOf<Table> & OptionsOfAll<Rest>
  : unknown;

export type FeatureOptions = OptionsOfAll<typeof FEATURES>;
