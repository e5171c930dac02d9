/** Renewals, and looks at a colleague's Lease, come this often, or five times in a shorter Lease's duration. */
const MAX_PERIOD_MS = 2000;
/** We stop writing this far into the Lease's duration, so that calls under way end before a successor starts. */
const TRUSTED_SHARE = 2 / 3;

/** Two clocks, since the steady one may stand still while a laptop sleeps, and the wall's may be set. */
export interface Instant {
  readonly steady: number;
  readonly wall: number;
}

const atLeast = (since: Instant, now: Instant) => now.steady - since.steady;
const atMost = (since: Instant, now: Instant) => Math.max(atLeast(since, now), now.wall - since.wall);

/** The real Lease. One that does not exist has an empty version, and a free one an empty holder. */
export interface Seen {
  readonly version: string;
  readonly holder: string;
  readonly durationMs: number;
}

export interface Terms {
  readonly me: string;
  /** Another kdevproxy, whose Lease we do not take while it renews it. */
  readonly isStandIn: (holder: string) => boolean;
  /** A version whose holder seemed at the start to have died, and whether it surely acts no more. */
  readonly abandoned?: { readonly version: string; readonly isQuiet: boolean } | undefined;
}

/** What a start knows of a Lease's holder beyond the Lease. The times rest on the holder's clock. */
interface Signs {
  readonly isStandIn: boolean;
  readonly hasCrashed: boolean;
  readonly hasPods: boolean;
  readonly sinceRenewedMs: number;
  readonly sinceAcquiredMs: number;
}

/** What a start makes of the Lease that it finds. One that is `occupied` is a colleague's. */
export function judge({ version, durationMs }: Seen, signs: Signs): Terms['abandoned'] | 'occupied' {
  const hasExpired = signs.sinceRenewedMs > durationMs;
  if (!signs.isStandIn) return hasExpired && !signs.hasPods ? { version, isQuiet: true } : undefined;
  // A run that died during its own wait has not outlasted the copy that it displaced.
  if (signs.hasCrashed) return { version, isQuiet: signs.sinceAcquiredMs > durationMs };
  return hasExpired ? { version, isQuiet: false } : 'occupied';
}

interface Claim {
  /** Who had the Lease before us. */
  readonly from: Seen;
  /** For how long after our write that one may still act. */
  readonly waitMs: number;
}

export type State =
  /** `rival` is a colleague's Lease, and since when it has not changed. */
  | { readonly phase: 'outside'; readonly rival?: Seen & { readonly since: Instant } }
  /** Our write was sent, and may have been stored. */
  | { readonly phase: 'claiming'; readonly claim: Claim }
  | {
      readonly phase: 'holding';
      readonly claim: Claim;
      readonly takenAt: Instant;
      /** When the last write that succeeded was sent. */
      readonly renewedAt: Instant | undefined;
    };

export type Event =
  | { readonly type: 'read'; readonly lease: Seen; readonly now: Instant }
  | { readonly type: 'written'; readonly sentAt: Instant; readonly now: Instant }
  /** After a write that got no answer, the server may still store it. */
  | { readonly type: 'failed'; readonly isConflict: boolean }
  | { readonly type: 'rested' };

export type Action =
  | { readonly type: 'read' }
  /** It replaces the version that was just read, and no other. An empty holder frees the Lease. */
  | { readonly type: 'write'; readonly holder: string; readonly durationMs: number }
  | { readonly type: 'rest'; readonly ms: number };

export interface Transition {
  readonly state: State;
  readonly action: Action;
}

const read = (state: State): Transition => ({ state, action: { type: 'read' } });

export const START = read({ phase: 'outside' });

function rest(state: State): Transition {
  const lease = state.phase === 'outside' ? state.rival : state.claim.from;
  const ms = Math.min(MAX_PERIOD_MS, (lease?.durationMs ?? Infinity) / 5);
  return { state, action: { type: 'rest', ms } };
}

function write(state: Extract<State, { claim: Claim }>, holder: string): Transition {
  return { state, action: { type: 'write', holder, durationMs: state.claim.from.durationMs } };
}

const hasWaited = (state: State, now: Instant) =>
  state.phase === 'holding' && atLeast(state.takenAt, now) >= state.claim.waitMs;

/** Whether the child may write: nobody who held the Lease can still act, and nobody can have taken it. */
export function leads(state: State, now: Instant): boolean {
  if (state.phase !== 'holding' || !state.renewedAt || !hasWaited(state, now)) return false;
  return atMost(state.renewedAt, now) < state.claim.from.durationMs * TRUSTED_SHARE;
}

/**
 * Time alone cannot show that nobody has deleted the Lease, after which a standby leads at once.
 * So each of the child's writes also waits for a read that passes this.
 */
export const confirms = (lease: Seen, { me }: Terms): boolean => lease.holder === me;

/** Whether a colleague has taken over what we scaled down, and so is the one to restore it. */
export const hasPassedOn = ({ holder }: Seen, { me, isStandIn }: Terms): boolean =>
  holder !== me && isStandIn(holder);

/**
 * The holder to leave in a Lease that is ours. A free Lease would let a standby lead at once, so until
 * the wait is over it goes back to the one who may still be acting.
 */
export function successor(state: State, now: Instant, { me }: Terms): string {
  if (state.phase === 'outside') return me;
  return state.claim.waitMs === 0 || hasWaited(state, now) ? '' : state.claim.from.holder || me;
}

function contend(state: State, lease: Seen, now: Instant, { me, isStandIn, abandoned }: Terms): Transition {
  const claim = (isQuiet: boolean) =>
    write({ phase: 'claiming', claim: { from: lease, waitMs: isQuiet ? 0 : lease.durationMs } }, me);
  if (lease.version === abandoned?.version) return claim(abandoned.isQuiet);
  // Whoever frees a Lease has stopped. One that was deleted says nothing of its holder.
  if (!lease.holder) return claim(lease.version !== '');
  if (lease.holder === me || !isStandIn(lease.holder)) return claim(false);
  const earlier = state.phase === 'outside' ? state.rival : undefined;
  const rival = earlier?.version === lease.version ? earlier : { ...lease, since: now };
  return atLeast(rival.since, now) >= lease.durationMs ? claim(true) : rest({ phase: 'outside', rival });
}

function holding(state: Extract<State, { claim: Claim }>, now: Instant) {
  if (state.phase === 'holding') return state;
  return { phase: 'holding', claim: state.claim, takenAt: now, renewedAt: undefined } as const;
}

/** The hand-over of one Lease as a pure function. The driver carries out the action and reports how it ended. */
export function step(state: State, event: Event, terms: Terms): Transition {
  switch (event.type) {
    case 'read':
      if (state.phase === 'outside' || event.lease.holder !== terms.me)
        return contend(state, event.lease, event.now, terms);
      return write(holding(state, event.now), terms.me);
    case 'written':
      return rest(
        state.phase === 'outside' ? state : { ...holding(state, event.now), renewedAt: event.sentAt },
      );
    case 'failed':
      return event.isConflict ? read(state) : rest(state);
    case 'rested':
      return read(state);
  }
}
