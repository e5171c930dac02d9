// A cluster with two Services, and runs that drive the real machine against it in any order, with any fault.
import { isDeepStrictEqual } from 'node:util';
import { MANAGER, NOTE, noteOf, type Patch } from '../../../src/features/intercept/loan.js';
import {
  type Event,
  handBack,
  repair,
  step,
  takeOver,
  type Terms,
  type Transition,
} from '../../../src/features/intercept/machine.js';
import { redirection } from '../../../src/features/intercept/services.js';

const PATHS = ['webhook', 'metrics'];
const SELECTOR = { app: 'operator', tier: 'control' };
const OWNS_SELECTOR = { 'f:spec': { 'f:selector': {} } };
const LOANS = PATHS.map((path) => ({ path, title: path, changes: redirection, isOptional: false }));

const pristine = (name: string): any => ({
  metadata: {
    name,
    resourceVersion: '0',
    annotations: {},
    managedFields: [{ manager: 'gitops', operation: 'Apply', fieldsV1: OWNS_SELECTOR }],
  },
  spec: { selector: SELECTOR },
});

/** What becomes of a call. A `late` one gets no answer, and is carried out at any later time. */
export type Fate = 'answered' | 'lost' | 'unanswered' | 'late' | 'refused';

export type Move =
  /** With `misjudges`, it takes every other run for dead, as it would one whose laptop sleeps. */
  | { type: 'start'; isRepair: boolean; misjudges: boolean }
  | { type: 'act'; run: number; fate: Fate; times: number }
  | { type: 'quit' | 'crash'; run: number }
  | { type: 'land' | 'gitops'; which: number };

/** Each takes one precaution out of the machine, to show that the model would notice. */
export type Flaw = 'never looks' | 'never doubts';

interface Runner {
  readonly terms: Terms;
  now: Transition;
  isLeaving: boolean;
}

export class ClusterModel {
  readonly services = new Map(PATHS.map((path) => [path, pristine(path)]));
  readonly relays = new Map<string, { isCondemned: boolean }>();
  readonly #late: (() => unknown)[] = [];
  readonly #flaw: Flaw | undefined;
  #runs: Runner[] = [];
  #count = 0;

  constructor(flaw?: Flaw) {
    this.#flaw = flaw;
  }

  play(move: Move): void {
    if (move.type === 'start') this.#start(move.isRepair, move.misjudges);
    else if (move.type === 'land') this.#late.splice(move.which % (this.#late.length || 1), 1)[0]?.();
    else if (move.type === 'gitops') this.#reapply(PATHS[move.which % PATHS.length]!);
    const run = 'run' in move ? this.#runs[move.run % this.#runs.length] : undefined;
    if (run && move.type === 'crash') this.#end(run);
    if (run && move.type === 'quit') this.#leave(run);
    if (run && move.type === 'act')
      for (let left = move.times; left > 0; left--) this.#act(run, left === 1 ? move.fate : 'answered');
    this.#check();
  }

  /** All runs crash, and then one more goes its whole way without a fault. */
  settle(isRepair: boolean): void {
    this.#runs = [];
    const run = this.#start(isRepair, false);
    const finish = () => {
      for (let left = 100; left > 0; left--) this.#act(run, 'answered');
    };
    finish();
    const leadsToIt = ({ spec }: any) => spec.selector.app === run.terms.me;
    if (!isRepair && ![...this.services.values()].every(leadsToIt)) throw new Error('it did not take over');
    this.#leave(run);
    finish();
    while (this.#late.length > 0) this.play({ type: 'land', which: 0 });
  }

  #check(): void {
    for (const [path, { spec }] of this.services) {
      const relay = spec.selector.app;
      const isWhole = isDeepStrictEqual(spec.selector, { app: relay, tier: relay }) && this.relays.has(relay);
      if (!isWhole && !isDeepStrictEqual(spec.selector, SELECTOR)) throw new Error(`${path} leads nowhere`);
    }
  }

  #start(isRepair: boolean, misjudges: boolean): Runner {
    const noted = [...this.services.values()].flatMap((service) => noteOf(service)?.relay ?? []);
    const isDead = (relay: string) =>
      misjudges || !this.relays.has(relay) || !this.#runs.some(({ terms }) => terms.me === relay);
    const abandoned = [...new Set([...this.relays.keys(), ...noted])].filter(isDead);
    const terms = { me: `kdevproxy-relay-${this.#count++}`, abandoned, loans: LOANS };
    if (!isRepair) this.relays.set(terms.me, { isCondemned: false });
    const run = { terms, now: isRepair ? repair(terms) : takeOver(terms), isLeaving: isRepair };
    this.#runs.push(run);
    return run;
  }

  #end(run: Runner): void {
    this.#runs = this.#runs.filter((each) => each !== run);
  }

  #leave(run: Runner): void {
    if (run.isLeaving) return;
    const state = this.#flaw === 'never doubts' ? { ...run.now.state, doubted: [] } : run.now.state;
    Object.assign(run, { isLeaving: true, now: handBack(state, run.terms) });
  }

  #act(run: Runner, fate: Fate): void {
    const { state, action } = run.now;
    if (action.type === 'done' || action.type === 'yield') {
      if (run.isLeaving) this.#end(run);
      else if (action.type === 'yield') this.#leave(run);
      return;
    }
    const carryOut = (): Event => {
      const relay = this.relays.get('relay' in action ? action.relay : run.terms.me);
      if (action.type === 'read')
        return { type: 'read', object: structuredClone(this.services.get(action.loan.path)) };
      if (action.type === 'look')
        return { type: 'looked', isOurs: this.#flaw === 'never looks' || relay?.isCondemned === false };
      if (action.type === 'write' && !this.#write(action.loan.path, action.patch))
        return { type: 'failed', isAnswered: true };
      if (action.type === 'condemn' && relay) relay.isCondemned = true;
      if (action.type === 'remove') this.relays.delete(action.relay);
      return { type: 'succeeded' };
    };
    if (fate === 'late') this.#late.push(carryOut);
    if (fate === 'unanswered') carryOut();
    const event: Event =
      fate === 'answered' ? carryOut() : { type: 'failed', isAnswered: fate === 'refused' };
    run.now = step(state, event, run.terms);
    this.#check();
  }

  /** As the API server does, it gives a field to the write that changes it. */
  #write(path: string, patch: Patch): boolean {
    const before = this.services.get(path);
    const after = structuredClone(before);
    for (const { path: pointer, value } of patch) {
      const [, part = '', key = ''] = pointer.split('/');
      after[part][key] = structuredClone(value);
    }
    if (after.metadata.resourceVersion !== before.metadata.resourceVersion) return false;
    if (!isDeepStrictEqual(after.spec, before.spec))
      after.metadata.managedFields = [{ manager: MANAGER, operation: 'Update', fieldsV1: OWNS_SELECTOR }];
    if (!isDeepStrictEqual(after, before)) after.metadata.resourceVersion += '+';
    this.services.set(path, after);
    return true;
  }

  /** It leaves our note, which it does not own. */
  #reapply(path: string): void {
    const { resourceVersion, annotations } = this.services.get(path).metadata;
    const service = pristine(path);
    Object.assign(service.metadata, { resourceVersion: `${resourceVersion}+`, annotations });
    this.services.set(path, service);
  }

  get isAsItWas(): boolean {
    const isPristine = ([path, { metadata, spec }]: [string, any]) =>
      !metadata.annotations[NOTE] &&
      isDeepStrictEqual({ metadata: { ...metadata, resourceVersion: '0' }, spec }, pristine(path));
    return this.relays.size === 0 && [...this.services].every(isPristine);
  }
}
