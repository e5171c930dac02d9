// A Lease, copies that elect as client-go does, and stand-ins that run the real state machine, on one clock.
import {
  confirms,
  hasPassedOn,
  type Instant,
  judge,
  leads,
  type Seen,
  START,
  step,
  successor,
  type Terms,
  type Transition,
} from '../../../src/features/stand-in/takeover/machine.js';
import {
  type Change,
  COUNT_LABEL,
  MANAGER,
  restored,
  type Scale,
  toZero,
  whyNotHeldBack,
} from '../../../src/features/stand-in/takeover/replicas.js';

export const TICK_MS = 250;
export const DURATION_MS = 15_000;
const RENEW_DEADLINE_MS = 10_000;
const RETRY_MS = 2000;
const CALL_TIMEOUT_MS = 4000;
const POD_GRACE_MS = 3000;

interface Stored extends Seen {
  readonly acquiredAt: number;
  readonly renewedAt: number;
}

/**
 * `asleep` stops the steady clock too, and `frozen` does not. `cut` loses calls, `deaf` loses answers, and
 * `slow` delivers calls after the caller has given up.
 */
export const TROUBLES = ['asleep', 'frozen', 'cut', 'deaf', 'slow'] as const;
type Trouble = (typeof TROUBLES)[number];

/** A program gives control back at each tick. */
type Program<Result = void> = Generator<void, Result>;

const setBy = (manager: string) => [
  { manager, operation: 'Update', fieldsV1: { 'f:spec': { 'f:replicas': {} } } },
];

export class World {
  /** The Deployment elects nobody and is scaled down. The Lease is then the stand-ins' own marker. */
  readonly scalesDown: boolean;
  deployment: Scale = { metadata: { labels: {}, managedFields: setBy('helm') }, spec: { replicas: 1 } };
  /** The count that the cluster's people last gave it. */
  wanted = 1;
  #podUntil = 0;
  #versions = 1;
  time = 0;
  lease: Stored = { version: '1', holder: '', durationMs: DURATION_MS, acquiredAt: 0, renewedAt: 0 };
  readonly dead = new Set<string>();
  calls: { readonly at: number; readonly arrive: () => void }[] = [];

  constructor(scalesDown: boolean) {
    this.scalesDown = scalesDown;
    if (scalesDown) this.deleteLease();
  }

  get hasPod(): boolean {
    return this.scalesDown && this.time < this.#podUntil;
  }

  nextVersion(): string {
    return String(++this.#versions);
  }

  deleteLease(): void {
    this.lease = { ...this.lease, version: '', holder: '' };
  }

  /** As the server does, it gives the field only to one who changes it, and to nobody for `kubectl scale` to zero. */
  scale(replicas: number, manager: string, labels = this.deployment.metadata.labels): void {
    const { metadata, spec } = this.deployment;
    const setters =
      manager === 'kubectl' && replicas === 0
        ? setBy('helm').map((each) => ({ ...each, fieldsV1: {} }))
        : setBy(manager);
    const managedFields = replicas === spec.replicas ? metadata.managedFields : setters;
    this.deployment = { metadata: { labels, managedFields }, spec: { replicas } };
    if (manager !== MANAGER) this.wanted = replicas;
  }

  tick(machines: readonly Machine[]): void {
    this.time += TICK_MS;
    if (this.deployment.spec.replicas > 0) this.#podUntil = this.time + POD_GRACE_MS;
    const due = this.calls.filter(({ at }) => at <= this.time);
    this.calls = this.calls.filter(({ at }) => at > this.time);
    for (const { arrive } of due) arrive();
    for (const machine of machines) machine.tick();
  }
}

export abstract class Machine {
  readonly name: string;
  protected readonly world: World;
  protected identity = '';
  protected isAsked = false;
  /** By how much its wall clock is wrong. */
  skewMs = 0;
  #program: Program | undefined;
  #trouble: { kind: Trouble; until: number } | undefined;
  #steady = 0;
  #starts = 0;

  constructor(name: string, world: World) {
    this.name = name;
    this.world = world;
  }

  protected abstract main(): Program;
  protected abstract believesItLeads(): boolean;

  get isUp(): boolean {
    return this.#program !== undefined;
  }

  get isWriting(): boolean {
    return this.isUp && !this.#has('asleep', 'frozen') && this.believesItLeads();
  }

  start(): void {
    if (this.isUp) return;
    this.identity = `${this.name}_${++this.#starts}`;
    this.isAsked = false;
    this.#program = this.main();
  }

  stop(): void {
    this.isAsked = true;
  }

  kill(): void {
    this.#program = undefined;
    this.world.dead.add(this.identity);
  }

  suffer(kind: Trouble, ms: number): void {
    this.#trouble = { kind, until: this.world.time + ms };
  }

  tick(): void {
    if (!this.#has('asleep')) this.#steady += TICK_MS;
    if (!this.#has('asleep', 'frozen') && this.#program?.next().done) this.kill();
  }

  protected get now(): Instant {
    return { steady: this.#steady, wall: this.world.time + this.skewMs };
  }

  protected *rest(ms: number): Program {
    for (const end = this.#steady + ms; this.#steady < end && !this.isAsked;) yield;
  }

  protected read(): Program<Stored | undefined> {
    return this.#call(() => this.world.lease);
  }

  protected write(over: Stored, holder: string): Program<'stored' | 'conflict' | undefined> {
    const { wall } = this.now;
    return this.#call(() => {
      if (this.world.lease.version !== over.version) return 'conflict';
      const acquiredAt = holder === over.holder ? over.acquiredAt : wall;
      this.world.lease = {
        ...over,
        version: this.world.nextVersion(),
        holder,
        acquiredAt,
        renewedAt: wall,
      };
      return 'stored';
    });
  }

  /** Says whether the Deployment is now as decided. */
  protected *change(decide: (now: Scale) => Change | undefined): Program<boolean> {
    const before = yield* this.#call(() => this.world.deployment);
    const change = before && decide(before);
    if (!before || !change) return !!before;
    const patch = () => {
      if (this.world.deployment !== before) return false;
      this.world.scale(
        change.replicas ?? before.spec.replicas,
        MANAGER,
        change.note ? { [COUNT_LABEL]: change.note } : {},
      );
      return true;
    };
    return (yield* this.#call(patch)) ?? false;
  }

  #has(...kinds: Trouble[]): boolean {
    return !!this.#trouble && this.world.time < this.#trouble.until && kinds.includes(this.#trouble.kind);
  }

  *#call<Answer>(serve: () => Answer): Program<Answer | undefined> {
    let answer: Answer | undefined;
    const arrive = () => {
      const served = serve();
      if (!this.#has('deaf')) answer = served;
    };
    if (!this.#has('cut'))
      this.world.calls.push({ at: this.#has('slow') ? this.#trouble!.until : 0, arrive });
    for (const end = this.#steady + CALL_TIMEOUT_MS; this.#steady < end;) {
      yield;
      if (answer !== undefined) break;
    }
    return answer;
  }
}

/** No Lease can hold back a leader that ignores its own deadline, so this one heeds it even after a pause. */
export class Copy extends Machine {
  #actsUntil = -Infinity;

  /** Also while it is paused. */
  get mayAct(): boolean {
    return this.isUp && this.believesItLeads();
  }

  protected believesItLeads(): boolean {
    return this.now.wall < this.#actsUntil;
  }

  protected *main(): Program {
    this.#actsUntil = -Infinity;
    let observed = { version: '', at: 0 };
    while (!this.isAsked && (this.#actsUntil === -Infinity || this.believesItLeads())) {
      const lease = yield* this.read();
      if (lease && lease.version !== observed.version)
        observed = { version: lease.version, at: this.now.steady };
      const hasExpired = this.now.steady - observed.at >= DURATION_MS;
      if (lease && (hasExpired || ['', this.identity].includes(lease.holder))) {
        const sentAt = this.now.wall;
        if ((yield* this.write(lease, this.identity)) === 'stored')
          this.#actsUntil = sentAt + RETRY_MS + RENEW_DEADLINE_MS;
      }
      yield* this.rest(RETRY_MS);
    }
    this.#actsUntil = -Infinity;
    const lease = this.isAsked ? yield* this.read() : undefined;
    if (lease?.holder === this.identity) yield* this.write(lease, '');
  }
}

const isStandIn = (holder: string) => holder.includes('@');

export class StandIn extends Machine {
  /** Without this, it goes by its clock alone, and by having once seen the Pods gone. */
  confirmsWrites = true;
  #next: Transition = START;
  #sawPodsGo = false;

  protected believesItLeads(): boolean {
    if (this.isAsked || !leads(this.#next.state, this.now)) return false;
    const { lease, deployment, hasPod, scalesDown } = this.world;
    const isHeldBack = !scalesDown || !whyNotHeldBack(deployment.spec.replicas, Number(hasPod));
    this.#sawPodsGo ||= isHeldBack;
    return this.confirmsWrites
      ? isHeldBack && confirms(lease, { me: this.identity, isStandIn })
      : this.#sawPodsGo;
  }

  override kill(): void {
    super.kill();
    this.#next = START;
  }

  protected *main(): Program {
    let lease = yield* this.read();
    const { scalesDown } = this.world;
    if (!lease || (!lease.version && !scalesDown)) return;
    let hasScaled = (this.#sawPodsGo = false);
    const abandoned = !lease.version
      ? { version: '', isQuiet: true }
      : judge(lease, {
          isStandIn: isStandIn(lease.holder),
          hasCrashed: lease.holder.startsWith(this.name) && this.world.dead.has(lease.holder),
          hasPods: true,
          sinceRenewedMs: this.now.wall - lease.renewedAt,
          sinceAcquiredMs: scalesDown ? Infinity : this.now.wall - lease.acquiredAt,
        });
    if (abandoned === 'occupied') return;
    const terms: Terms = { me: this.identity, isStandIn, abandoned };
    const report = (event: Parameters<typeof step>[1]) => (this.#next = step(this.#next.state, event, terms));

    while (!this.isAsked) {
      if (scalesDown && !hasScaled && this.#next.state.phase === 'holding')
        hasScaled = yield* this.change(toZero);
      const { action } = this.#next;
      const sentAt = this.now;
      if (action.type === 'rest') {
        yield* this.rest(action.ms);
        report({ type: 'rested' });
      } else if (action.type === 'read') {
        const found = yield* this.read();
        lease = found ?? lease;
        report(found ? { type: 'read', lease: found, now: this.now } : { type: 'failed', isConflict: false });
      } else {
        const outcome = yield* this.write(lease, action.holder);
        const failure = { type: 'failed', isConflict: outcome === 'conflict' } as const;
        report(outcome === 'stored' ? { type: 'written', sentAt, now: this.now } : failure);
      }
    }
    const marker = hasScaled ? yield* this.read() : undefined;
    if (hasScaled && !(marker && hasPassedOn(marker, terms))) yield* this.change(restored);
    const last = this.#next.state.phase === 'outside' ? undefined : yield* this.read();
    if (last?.holder === this.identity) yield* this.write(last, successor(this.#next.state, this.now, terms));
  }
}
