import { expect } from 'chai';
import * as fc from 'fast-check';
import { Copy, DURATION_MS, StandIn, TICK_MS, TROUBLES, World } from './election-model.js';

const MAX_TROUBLE_MS = 3 * DURATION_MS;
const SETTINGS = { seed: 4925, numRuns: 600 };

/** What someone does to the cluster, with no word to anyone. */
const DEEDS = {
  deleteLease: (world: World) => world.deleteLease(),
  deployAgain: (world: World) => world.scale(2, 'helm', {}),
  scaleUp: (world: World) => world.scale(3, 'kubectl'),
  switchOff(world: World) {
    world.scale(1, 'kubectl');
    world.scale(0, 'kubectl');
  },
};
type Deed = keyof typeof DEEDS;

const MISHAPS = [
  fc.constantFrom('start', 'start', 'stop', 'kill', 'restart'),
  fc.constantFrom(...TROUBLES),
] as const;

function stories(...deeds: Deed[]) {
  const incident = fc.record({
    afterMs: fc.oneof(fc.nat(3000), fc.nat(2 * DURATION_MS)),
    who: fc.nat(3),
    what: fc.oneof(...MISHAPS),
    forMs: fc.nat(MAX_TROUBLE_MS),
    deed: fc.constantFrom(undefined, undefined, undefined, undefined, undefined, ...deeds),
  });
  return fc.record({
    incidents: fc.array(incident, { maxLength: 25, size: 'max' }),
    skewMs: fc.constantFrom(0, 0, 60_000, -60_000),
  });
}
type Story = ReturnType<typeof stories> extends fc.Arbitrary<infer Value> ? Value : never;

/** Plays the story, and fails at the first tick with two writers. */
function play({ incidents, skewMs }: Story, { scalesDown = false, confirmsWrites = true }) {
  const world = new World(scalesDown);
  const copies = scalesDown ? [] : [new Copy('pod-a', world), new Copy('pod-b', world)];
  const [ann, bob] = [new StandIn('ann@laptop', world), new StandIn('bob@desk', world)];
  const machines = [...copies, ann, bob];
  const turns: string[] = [];
  const writers = () => [
    ...(world.hasPod ? ['pod-a'] : []),
    ...machines.filter(({ isWriting }) => isWriting).map(({ name }) => name),
  ];
  bob.skewMs = skewMs;
  ann.confirmsWrites = bob.confirmsWrites = confirmsWrites;

  function pass(ms: number): void {
    for (let passed = 0; passed < ms; passed += TICK_MS) {
      // The kubelet's part.
      for (const copy of copies) copy.start();
      world.tick(machines);
      const [writer, ...others] = writers();
      if (others.length > 0) throw new Error(`${writers().join(' and ')} write at ${world.time} ms`);
      if (writer && writer !== turns.at(-1)) turns.push(writer);
    }
  }

  pass(3000);
  ann.start();
  for (const { afterMs, who, what, forMs, deed } of incidents) {
    pass(afterMs);
    const machine = machines[who % machines.length];
    // A Lease that is deleted under a deployed leader gives two of those, with or without us.
    if (deed === 'deleteLease' && copies.some((copy) => copy.mayAct)) continue;
    if (deed) DEEDS[deed](world);
    else if (what === 'restart') {
      machine.kill();
      machine.start();
    } else if (what === 'start' || what === 'stop' || what === 'kill') machine[what]();
    else machine.suffer(what, forMs);
  }
  pass(MAX_TROUBLE_MS + 3 * DURATION_MS);
  return { world, standIns: [ann, bob], turns, writers, pass };
}

const failsWithoutConfirming = (told: fc.Arbitrary<Story>, scalesDown: boolean) =>
  fc.check(
    fc.property(told, (story) => void play(story, { scalesDown, confirmsWrites: false })),
    { ...SETTINGS, endOnFailure: true },
  ).failed;

describe('the hand-over of a Lease, whatever is paused, killed or cut off', () => {
  it('never has two writers, ends with a stand-in leading, and heals when those are killed', () => {
    const handOvers = new Set<string>();
    const property = fc.property(stories(), (told) => {
      const { standIns, turns, writers, pass } = play(told, { confirmsWrites: false });
      expect(writers().join()).to.match(standIns.some(({ isUp }) => isUp) ? /@/ : /^pod-/);
      for (const standIn of standIns) standIn.kill();
      pass(DURATION_MS + 6000);
      expect(writers().join()).to.match(/^pod-/);
      for (const [at, writer] of turns.slice(1).entries()) handOvers.add(`${turns[at]} to ${writer}`);
    });
    fc.assert(property, SETTINGS);
    // Each of the four has handed over to each other one.
    expect(handOvers.size).to.equal(12);
  });

  it('has no second writer when the Lease is deleted, which only the read before each write prevents', () => {
    const told = stories('deleteLease');
    fc.assert(
      fc.property(told, (story) => void expect(play(story, {}).writers()).to.have.length(1)),
      SETTINGS,
    );
    expect(failsWithoutConfirming(told, false)).to.equal(true);
  });
});

describe('a scale-down, whatever is paused, killed, scaled or deployed again', () => {
  it("never has two writers, and one more run leaves the count that the cluster's people last set", () => {
    const ends = new Set<number>();
    const property = fc.property(stories('deleteLease', 'deployAgain', 'scaleUp', 'switchOff'), (story) => {
      const { world, standIns, writers, pass } = play(story, { scalesDown: true });
      for (const standIn of standIns) standIn.kill();
      // Its clock may be wrong, and so may that of the run whose marker it finds.
      pass(120_000 + DURATION_MS);
      const [last] = standIns;
      last.start();
      pass(3 * DURATION_MS);
      expect(writers()).to.eql([last.name]);
      last.stop();
      pass(5000);
      expect(world.deployment).to.deep.nested.include({
        'spec.replicas': world.wanted,
        'metadata.labels': {},
      });
      ends.add(world.wanted);
    });
    fc.assert(property, SETTINGS);
    expect(ends.size).to.equal(4);
  });

  it('would have two without the read before each write, even if only colleagues come and go', () => {
    expect(failsWithoutConfirming(stories(), true)).to.equal(true);
  });
});
