import { expect } from 'chai';
import * as fc from 'fast-check';
import { type Effect, type Event, INITIAL_STATE, step } from '../../src/runner/machine.js';

/** A world that carries out effects, and fails on one that the real world could not bear. */
class World {
  state = INITIAL_STATE;
  saves = 0;
  /** Each of these holds the number of the save that it saw. */
  building: number | undefined;
  lastBuild: { save: number; ok: boolean; isSame: boolean } | undefined;
  artifact: number | undefined;
  operator: { save: number; started: boolean; stops: number } | undefined;
  lastStarted: number | undefined;
  waitMs: number | undefined;
  isCloseAsked = false;
  isHalting = false;
  isInterrupted = false;
  finishes = 0;
  effects: Effect[] = [];

  send(event: Event) {
    const next = step(this.state, event);
    this.state = next.state;
    this.effects = [...next.effects];
    for (const effect of next.effects) this.perform(effect);
  }

  perform(effect: Effect) {
    if (['build', 'start', 'wait'].includes(effect.type))
      expect(this.isCloseAsked, 'work after close').to.equal(false);
    if (effect.type === 'build') {
      expect(this.building, 'two builds').to.equal(undefined);
      this.building = this.saves;
    } else if (effect.type === 'start') {
      expect(this.operator, 'two operators').to.equal(undefined);
      expect(this.building, 'a start during a build').to.equal(undefined);
      expect(this.artifact, 'a start with nothing built').to.be.a('number');
      expect(this.lastBuild!.ok, 'a start of what a failed build left').to.equal(true);
      this.operator = { save: this.artifact!, started: false, stops: 0 };
      this.lastStarted = this.artifact;
    } else if (effect.type === 'stop') {
      expect(++this.operator!.stops, 'stops of one operator').to.equal(1);
      expect(
        this.isCloseAsked || this.isHalting || this.lastBuild!.ok,
        'a stop after a failed build',
      ).to.equal(true);
    } else if (effect.type === 'interruptBuild') {
      expect(this.building, 'an interruption of a build that is up to date').to.be.below(this.saves);
      this.isInterrupted = true;
    } else if (effect.type === 'keep') {
      expect(this.operator, 'keeping what does not run').to.include({ started: true, stops: 0 });
      expect(this.lastBuild, 'keeping what is out of date').to.eql({
        save: this.saves,
        ok: true,
        isSame: true,
      });
      this.lastStarted = this.artifact;
    } else if (effect.type === 'wait') {
      expect(this.waitMs, 'two timers').to.equal(undefined);
      this.waitMs = effect.ms;
    } else if (effect.type === 'cancelWait') {
      this.waitMs = undefined;
    } else if (effect.type === 'finish') {
      expect([this.operator, this.building, this.waitMs], 'left behind').to.eql([
        undefined,
        undefined,
        undefined,
      ]);
      this.finishes++;
    }
  }

  save() {
    this.saves++;
    this.send({ type: 'changed' });
  }
  endBuild(ok: boolean, isSame = false) {
    if (this.building === undefined) return;
    this.lastBuild = { save: this.building, ok, isSame };
    this.isInterrupted = false;
    if (ok) this.artifact = this.building;
    this.building = undefined;
    this.send({ type: 'built', ok, isSame });
  }
  spawn() {
    if (!this.operator || this.operator.started) return;
    this.operator.started = true;
    this.send({ type: 'started' });
  }
  exit(ok: boolean, ranMs = 0) {
    if (!this.operator) return;
    this.operator = undefined;
    this.send({ type: 'exited', ok, ranMs });
  }
  wake() {
    if (this.waitMs === undefined) return;
    this.waitMs = undefined;
    this.send({ type: 'waited' });
  }
  halt() {
    this.isHalting = true;
    this.send({ type: 'halt' });
    this.isHalting = false;
  }
  /** The driver builds instead, if the last build failed. */
  resume() {
    if (this.lastBuild?.ok) this.send({ type: 'resume' });
  }
  close() {
    this.isCloseAsked = true;
    this.send({ type: 'close' });
  }
  /** Lets all that is under way end well. */
  settle() {
    for (let round = 0; round < 5; round++) {
      this.endBuild(true);
      if (this.operator?.stops) this.exit(true);
      this.wake();
      this.spawn();
    }
  }
}

const ACTIONS: Record<string, (world: World) => void> = {
  save: (world) => world.save(),
  buildPasses: (world) => world.endBuild(true),
  buildIsSame: (world) => world.endBuild(true, true),
  buildFails: (world) => world.endBuild(false),
  spawn: (world) => world.spawn(),
  crash: (world) => world.exit(false),
  crashLate: (world) => world.exit(false, 60_000),
  exit: (world) => world.exit(true),
  wake: (world) => world.wake(),
  halt: (world) => world.halt(),
  resume: (world) => world.resume(),
  close: (world) => world.close(),
};

function play(actions: string[]): World {
  const world = new World();
  for (const action of ['save', ...actions]) ACTIONS[action]!(world);
  return world;
}

const history = fc.array(fc.constantFrom(...Object.keys(ACTIONS).filter((name) => name !== 'close')), {
  maxLength: 60,
  size: 'max',
});
const RUNS = { seed: 4925, numRuns: 2000 };
const RUNNING = ['buildPasses', 'spawn'];

describe('the state machine of the edit loop', () => {
  it('never runs two operators, never stops one for a failed build, and loses no change', () => {
    fc.assert(
      fc.property(history, (actions) => {
        const world = play(actions);
        world.settle();
        expect(world.lastBuild!.save).to.equal(world.saves);
        if (world.lastBuild!.ok) expect(world.lastStarted).to.equal(world.saves);
      }),
      RUNS,
    );
  });

  it('leaves nothing behind, whenever it is closed', () => {
    fc.assert(
      fc.property(history, history, (before, after) => {
        const world = play([...before, 'close', ...after, 'close']);
        world.settle();
        expect([world.state.phase, world.finishes]).to.eql(['closed', 1]);
      }),
      RUNS,
    );
  });

  it('doubles the delay with each crash, up to 30 s', () => {
    const world = play(RUNNING);
    const delays = Array.from({ length: 8 }, () => {
      world.exit(false);
      const delay = world.waitMs;
      world.settle();
      return delay;
    });
    expect(delays).to.eql([500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
    world.exit(false, 10_000);
    expect(world.waitMs).to.equal(500);
  });

  it('builds at once for a save during the back-off', () => {
    expect(play([...RUNNING, 'crash', 'save']).effects).to.eql([{ type: 'cancelWait' }, { type: 'build' }]);
  });

  it('waits for a good build when the operator crashes during or after one that failed', () => {
    expect(play([...RUNNING, 'save', 'crash', 'buildFails', 'wake']).operator).to.equal(undefined);
    const world = play([...RUNNING, 'save', 'buildFails', 'crash']);
    expect(world.effects).to.eql([{ type: 'awaitGoodBuild' }]);
    world.save();
    world.settle();
    expect(world.operator).to.include({ save: 3 });
  });

  it('keeps an operator that a build did not change, and starts one that is down', () => {
    expect(play([...RUNNING, 'save', 'buildIsSame']).effects).to.eql([{ type: 'keep' }]);
    expect(play([...RUNNING, 'save', 'crash', 'buildIsSame']).effects).to.eql([{ type: 'start' }]);
  });

  it('starts over at a save, but lets steady saving restart the operator', () => {
    const world = play([...RUNNING, 'save']);
    const interrupted = Array.from({ length: 5 }, () => {
      world.save();
      const { isInterrupted } = world;
      world.endBuild(!isInterrupted);
      return isInterrupted;
    });
    expect([interrupted, world.effects]).to.eql([[true, true, true, true, false], [{ type: 'stop' }]]);
  });

  it('skips one outdated build, but not two in a row', () => {
    const once = [...RUNNING, 'save', 'save', 'buildPasses'];
    expect(play(once).effects).to.eql([{ type: 'build' }]);
    expect(play([...once, 'save', 'buildPasses']).effects).to.eql([{ type: 'stop' }]);
  });
});
