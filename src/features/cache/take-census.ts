import type { Asker } from './ask.js';
import { type Census, listMetadata } from './census.js';
import type { Learner } from './learn.js';
import type { Query } from './query.js';
import { replay, suitsReplay } from './replay.js';
import type { RollCall } from './roll-call.js';
import type { Shelf } from './shelf.js';

/** A roll call takes a round trip more, and a few hundred bytes for each object that gzip does not shrink. */
const HEAVY_METADATA = { each: 1024, all: 256 * 1024 };
/** As zipped JSON, a byte of metadata costs the processors several times what a byte of a plain list does. */
const COSTLY_METADATA = { share: 1 / 8, all: 4 * 1024 * 1024 };
/** A row costs them about as much as an object of this size. */
const ROW_BYTES = 16 * 1024;

export interface CensusMeans {
  readonly query: Query;
  readonly asker: Asker;
  readonly shelf: Shelf;
  readonly learner: Learner;
  readonly rollCall: RollCall;
}

/**
 * Metadata is the plain way. Where it is much of what crosses the link, two others do without it.
 * Rejects if the caller's own list is quicker than all three.
 */
export async function takeCensus({ query, asker, shelf, learner, rollCall }: CensusMeans): Promise<Census> {
  const { bytes, metadataBytes, count } = shelf;
  const isHeavy = metadataBytes > Math.max(HEAVY_METADATA.all, HEAVY_METADATA.each * count);
  const isCostly =
    learner.isNear && metadataBytes > Math.max(COSTLY_METADATA.all, COSTLY_METADATA.share * bytes);

  const rowsPay = isHeavy && (!isCostly || bytes > ROW_BYTES * count);
  const triesRollCall = rowsPay && !shelf.lacksRollCall && rollCall.suits(query);
  const roll = triesRollCall && (await rollCall.take(asker, query).catch(() => undefined));
  if (roll) return roll;
  if (isCostly) throw new Error('the cluster is so near that the plain call is quicker');

  const triesReplay = isHeavy && suitsReplay(query, (learner.listMs * metadataBytes) / bytes);
  const replayed = triesReplay && (await replay(asker, query, learner).catch(() => undefined));
  const census = replayed || (await listMetadata(asker, query));
  // Only now, since a caller that left or lost its permission proves nothing about the server.
  shelf.lacksRollCall ||= triesRollCall;
  return census;
}
