const FIRST_DELAY_MS = 500;
const MAX_DELAY_MS = 30_000;
/** An operator that ran this long was healthy, so its crash starts the back-off afresh. */
const HEALTHY_MS = 10_000;
/** After this many builds in a row that were out of date, the next runs to its end. */
const MAX_INTERRUPTIONS = 4;

/** `stale` means that a change has come which no build has seen yet. */
export type State =
  /** Nothing runs until the next change. */
  | { readonly phase: 'idle' }
  | {
      readonly phase: 'building';
      readonly stale: boolean;
      /** The operator of the last good build, which stays up meanwhile. */
      readonly previous: 'none' | 'up';
      /** How many builds just before this one were out of date, and never started. */
      readonly redos: number;
    }
  | { readonly phase: 'stopping'; readonly stale: boolean }
  /** Like `stopping`, but no operator follows. */
  | { readonly phase: 'halting'; readonly stale: boolean }
  | { readonly phase: 'starting'; readonly stale: boolean; readonly crashes: number }
  | { readonly phase: 'running'; readonly crashes: number }
  /** The operator runs, but a failed build may since have written over what it was started from. */
  | { readonly phase: 'outdated' }
  | { readonly phase: 'backoff'; readonly crashes: number }
  | { readonly phase: 'closing'; readonly building: boolean; readonly operatorUp: boolean }
  | { readonly phase: 'closed' };

export type Event =
  | { readonly type: 'changed' }
  /** `isSame`: a launch of the result would equal the operator that runs. */
  | { readonly type: 'built'; readonly ok: boolean; readonly isSame?: boolean }
  | { readonly type: 'started' }
  /** The operator's whole group is gone, or it could not be started. */
  | { readonly type: 'exited'; readonly ok: boolean; readonly ranMs: number }
  | { readonly type: 'waited' }
  /** Stop the operator and leave it down. It is passed over while a change is under way. */
  | { readonly type: 'halt' }
  /** Start the last build again, if nothing runs. */
  | { readonly type: 'resume' }
  | { readonly type: 'close' };

export type Effect =
  | { readonly type: 'build' | 'cancelBuild' | 'start' | 'stop' | 'cancelWait' | 'awaitGoodBuild' | 'finish' }
  /** The build may fail early, if the change is one to what it reads. */
  | { readonly type: 'interruptBuild' }
  /** The operator that runs stands for the latest build. */
  | { readonly type: 'keep' }
  | { readonly type: 'wait'; readonly ms: number };

export interface Transition {
  readonly state: State;
  readonly effects: readonly Effect[];
}

type In<Phase extends State['phase']> = Extract<State, { phase: Phase }>;

export const INITIAL_STATE: State = { phase: 'idle' };

const to = (state: State, ...effects: Effect[]): Transition => ({ state, effects });

function build(previous: In<'building'>['previous'], redos = 0): Transition {
  return to({ phase: 'building', stale: false, previous, redos }, { type: 'build' });
}

function start(stale: boolean, crashes = 0): Transition {
  return to({ phase: 'starting', stale, crashes }, { type: 'start' });
}

function backOff(earlierCrashes: number): Transition {
  const ms = Math.min(FIRST_DELAY_MS * 2 ** earlierCrashes, MAX_DELAY_MS);
  return to({ phase: 'backoff', crashes: earlierCrashes + 1 }, { type: 'wait', ms });
}

function afterExit({ ok, ranMs }: Extract<Event, { type: 'exited' }>, crashes: number): Transition {
  return ok ? to({ phase: 'idle' }) : backOff(ranMs >= HEALTHY_MS ? 0 : crashes);
}

function afterBuild(
  { stale, previous, redos }: In<'building'>,
  { ok, isSame }: Extract<Event, { type: 'built' }>,
): Transition {
  const isKept = ok && isSame && previous === 'up';
  // An outdated result is skipped, but not twice in a row: steady saving must not starve the restart.
  if (stale && (!ok || isKept || redos === 0)) return build(previous, redos + 1);
  if (isKept) return to({ phase: 'running', crashes: 0 }, { type: 'keep' });
  if (ok) return previous === 'up' ? to({ phase: 'stopping', stale }, { type: 'stop' }) : start(stale);
  return to({ phase: previous === 'up' ? 'outdated' : 'idle' });
}

function closing(building: boolean, operatorUp: boolean, ...effects: Effect[]): Transition {
  return building || operatorUp
    ? to({ phase: 'closing', building, operatorUp }, ...effects)
    : to({ phase: 'closed' }, ...effects, { type: 'finish' });
}

function close(state: State): Transition {
  switch (state.phase) {
    case 'idle':
      return closing(false, false);
    case 'backoff':
      return closing(false, false, { type: 'cancelWait' });
    case 'building':
      return state.previous === 'up'
        ? closing(true, true, { type: 'cancelBuild' }, { type: 'stop' })
        : closing(true, false, { type: 'cancelBuild' });
    case 'starting':
    case 'running':
    case 'outdated':
      return closing(false, true, { type: 'stop' });
    case 'stopping':
    case 'halting':
      return closing(false, true);
    default:
      return to(state);
  }
}

function change(state: State): Transition {
  switch (state.phase) {
    case 'idle':
      return build('none');
    case 'running':
    case 'outdated':
      return build('up');
    case 'backoff': {
      const next = build('none');
      return to(next.state, { type: 'cancelWait' }, ...next.effects);
    }
    case 'building':
      return state.redos < MAX_INTERRUPTIONS
        ? to({ ...state, stale: true }, { type: 'interruptBuild' })
        : to({ ...state, stale: true });
    case 'stopping':
    case 'halting':
    case 'starting':
      return to({ ...state, stale: true });
    default:
      return to(state);
  }
}

function halt(state: State): Transition {
  switch (state.phase) {
    case 'running':
    case 'outdated':
      return to({ phase: 'halting', stale: false }, { type: 'stop' });
    case 'backoff':
      return to({ phase: 'idle' }, { type: 'cancelWait' });
    default:
      return to(state);
  }
}

function exit(state: State, event: Extract<Event, { type: 'exited' }>): Transition {
  switch (state.phase) {
    case 'building':
      return to({ ...state, previous: 'none' });
    case 'stopping':
      return start(state.stale);
    case 'halting':
      return state.stale ? build('none') : to({ phase: 'idle' });
    case 'starting':
      return state.stale ? build('none') : afterExit(event, state.crashes);
    case 'running':
      return afterExit(event, state.crashes);
    case 'outdated':
      return event.ok ? to({ phase: 'idle' }) : to({ phase: 'idle' }, { type: 'awaitGoodBuild' });
    case 'closing':
      return closing(state.building, false);
    default:
      return to(state);
  }
}

/** The edit loop as a pure function. The driver carries out the effects and reports back with events. */
export function step(state: State, event: Event): Transition {
  switch (event.type) {
    case 'changed':
      return change(state);
    case 'built':
      if (state.phase === 'closing') return closing(false, state.operatorUp);
      return state.phase === 'building' ? afterBuild(state, event) : to(state);
    case 'started':
      if (state.phase !== 'starting') return to(state);
      return state.stale ? build('up') : to({ phase: 'running', crashes: state.crashes });
    case 'exited':
      return exit(state, event);
    case 'waited':
      return state.phase === 'backoff' ? start(false, state.crashes) : to(state);
    case 'halt':
      return halt(state);
    case 'resume':
      return state.phase === 'idle' ? start(false) : to(state);
    case 'close':
      return close(state);
  }
}
