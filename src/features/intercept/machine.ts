// The hand-over of a workload's Services as a pure function. At every step, and after a crash at any step, a
// Service leads either to the deployed Pods or to a relay that exists.
import { type Change, disown, isChanged, lend, type Lendable, noteOf, type Patch } from './loan.js';

/** An object that we change for a while. */
export interface Loan {
  readonly path: string;
  readonly title: string;
  readonly changes: (object: Lendable, relay: string) => Change[];
  /** The calls would arrive without it, only later. */
  readonly isOptional: boolean;
}

export interface Terms {
  /** The name of our relay. Each run has its own. */
  readonly me: string;
  /** The relays of runs that seemed at the start to have died. */
  readonly abandoned: readonly string[];
  /** The optional ones last. */
  readonly loans: readonly Loan[];
}

/** Waits until the nodes have heard where the Services lead now. */
interface Drain {
  readonly type: 'drain';
  readonly towards: 'relay' | 'deployed';
}

type Task =
  | { readonly type: 'condemn' | 'remove'; readonly relay: string }
  | { readonly type: 'lend' | 'disown' | 'return'; readonly loan: Loan }
  | Drain;

export interface State {
  readonly tasks: readonly Task[];
  /** The write that waits for the look at our relay. */
  readonly held?: Patch | undefined;
  readonly isWriting?: boolean;
  /** Objects for which a write may be on its way. Only a new version makes that one fail. */
  readonly doubted: readonly string[];
}

export type Action =
  | { readonly type: 'read'; readonly loan: Loan }
  | { readonly type: 'write'; readonly loan: Loan; readonly patch: Patch }
  /** Whether our relay is there, and not condemned. */
  | { readonly type: 'look' }
  /** Marks a relay, so that its run, if it wakes up, sends nothing more to it. */
  | { readonly type: 'condemn' | 'remove'; readonly relay: string }
  | Drain
  /** Someone else has the place. `relay` is theirs, or ours if they have ended it. */
  | { readonly type: 'yield'; readonly relay: string }
  | { readonly type: 'done' };

export type Event =
  | { readonly type: 'read'; readonly object: Lendable | undefined }
  | { readonly type: 'looked'; readonly isOurs: boolean }
  | { readonly type: 'succeeded' }
  /** A write that got no answer may still be stored. */
  | { readonly type: 'failed'; readonly isAnswered: boolean }
  /** The driver gives up an optional loan. */
  | { readonly type: 'skipped' };

export interface Transition {
  readonly state: State;
  readonly action: Action;
}

function begin({ tasks, doubted }: State): Transition {
  const [task] = tasks;
  const action: Action = !task ? { type: 'done' } : 'loan' in task ? { type: 'read', loan: task.loan } : task;
  return { state: { tasks, doubted }, action };
}

const next = (state: State) => begin({ ...state, tasks: state.tasks.slice(1) });
const forRelays = (type: 'condemn' | 'remove', relays: readonly string[]) =>
  relays.map((relay) => ({ type, relay }));
const returning = (loans: readonly Loan[]): Task[] => [
  ...loans.toReversed().map((loan) => ({ type: 'return' as const, loan })),
  { type: 'drain', towards: 'deployed' },
];

/** Our relay must be ready. A Service goes from an abandoned relay straight to ours. */
export function takeOver({ abandoned, loans }: Terms): Transition {
  const lending = (isOptional: boolean) =>
    loans
      .filter((loan) => loan.isOptional === isOptional)
      .flatMap((loan) => (['lend', 'disown'] as const).map((type) => ({ type, loan })));
  const tasks: Task[] = [
    ...forRelays('condemn', abandoned),
    ...lending(false),
    { type: 'drain', towards: 'relay' },
    ...lending(true),
    ...forRelays('remove', abandoned),
  ];
  return begin({ tasks, doubted: [] });
}

/** From any state of a take-over, also one that failed. */
export function handBack({ doubted }: State, { me, loans }: Terms): Transition {
  return begin({ tasks: [...returning(loans), ...forRelays('remove', [me])], doubted });
}

/** For a run that has no relay of its own. */
export function repair({ abandoned, loans }: Terms): Transition {
  const tasks = [...forRelays('condemn', abandoned), ...returning(loans), ...forRelays('remove', abandoned)];
  return begin({ tasks, doubted: loans.map(({ path }) => path) });
}

const write = (state: State, loan: Loan, patch: Patch): Transition => ({
  state: { tasks: state.tasks, isWriting: true, doubted: [...state.doubted, loan.path] },
  action: { type: 'write', loan, patch },
});

function onRead(state: State, object: Lendable, { me, abandoned }: Terms): Transition {
  const [task] = state.tasks;
  if (!task || !('loan' in task)) return begin(state);
  const { loan } = task;
  const holder = noteOf(object)?.relay;
  if (holder !== undefined && holder !== me && !abandoned.includes(holder)) {
    const removesOthers = state.tasks.some((each) => each.type === 'remove' && each.relay !== me);
    const mayPass = loan.isOptional || (task.type === 'return' && !removesOthers);
    return mayPass ? next(state) : { state, action: { type: 'yield', relay: holder } };
  }
  switch (task.type) {
    case 'lend':
      if (holder === me) return next(state);
      // The look comes after the read. So whoever condemns our relay later finds this write, or makes it fail.
      return {
        state: { ...state, held: lend(object, me, loan.changes(object, me)) },
        action: { type: 'look' },
      };
    case 'disown':
      return holder === me ? write(state, loan, disown(object, true)) : next(state);
    case 'return':
      if (holder === undefined && !state.doubted.includes(loan.path)) return next(state);
      return write(
        state,
        loan,
        holder === undefined || isChanged(object) ? lend(object, me, []) : disown(object, false),
      );
  }
}

/** The driver carries out the action and reports how it ended. */
export function step(state: State, event: Event, terms: Terms): Transition {
  const [task] = state.tasks;
  const loan = task && 'loan' in task ? task.loan : undefined;
  switch (event.type) {
    case 'read':
      return event.object ? onRead(state, event.object, terms) : next(state);
    case 'looked':
      if (!event.isOurs) return { state, action: { type: 'yield', relay: terms.me } };
      return loan && state.held ? write(state, loan, state.held) : begin(state);
    case 'succeeded': {
      const settled = { ...state, doubted: state.doubted.filter((path) => path !== loan?.path) };
      return task?.type === 'return' ? begin(settled) : next(settled);
    }
    case 'failed':
      return begin(
        event.isAnswered && state.isWriting ? { ...state, doubted: state.doubted.slice(0, -1) } : state,
      );
    case 'skipped':
      return next(state);
  }
}
