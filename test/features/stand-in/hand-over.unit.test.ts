import { expect } from 'chai';
import * as fc from 'fast-check';
import { Copy, DURATION_MS, StandIn, TICK_MS, TROUBLES, World } from './election-model.js';

const MAX_TROUBLE_MS = 3 * DURATION_MS;
const SETTINGS = { seed: 4925, numRuns: 600 };

const incident = fc.record({
  afterMs: fc.oneof(fc.nat(3000), fc.nat(2 * DURATION_MS)),
  who: fc.nat(3),
  what: fc.oneof(fc.constantFrom('start', 'start', 'stop', 'kill', 'restart'), fc.constantFrom(...TROUBLES)),
  forMs: fc.nat(MAX_TROUBLE_MS),
});
const story = fc.record({
  incidents: fc.array(incident, { maxLength: 25, size: 'max' }),
  skewMs: fc.constantFrom(0, 0, 60_000, -60_000),
});
type Story = typeof story extends fc.Arbitrary<infer Value> ? Value : never;

/** Plays the story, and fails at the first tick with two writers. */
function play({ incidents, skewMs }: Story) {
  const world = new World();
  const copies = [new Copy('pod-a', world), new Copy('pod-b', world)];
  const [ann, bob] = [new StandIn('ann@laptop', world), new StandIn('bob@desk', world)];
  const machines = [...copies, ann, bob];
  const turns: string[] = [];
  const writers = () => machines.filter(({ isWriting }) => isWriting).map(({ name }) => name);
  bob.skewMs = skewMs;

  function pass(ms: number): void {
    for (let passed = 0; passed < ms; passed += TICK_MS) {
      // The kubelet's part.
      for (const copy of copies) copy.start();
      world.tick(machines);
      const [writer, second] = writers();
      if (second) throw new Error(`${writer} and ${second} both write at ${world.time} ms`);
      if (writer && writer !== turns.at(-1)) turns.push(writer);
    }
  }

  pass(3000);
  ann.start();
  for (const { afterMs, who, what, forMs } of incidents) {
    pass(afterMs);
    const machine = machines[who];
    if (what === 'restart') {
      machine.kill();
      machine.start();
    } else if (what === 'start' || what === 'stop' || what === 'kill') machine[what]();
    else machine.suffer(what, forMs);
  }
  pass(MAX_TROUBLE_MS + 3 * DURATION_MS);
  return { standIns: [ann, bob], turns, writers, pass };
}

describe('the hand-over of a Lease, whatever is paused, killed or cut off', () => {
  it('never has two writers, ends with a stand-in leading, and heals when those are killed', () => {
    const handOvers = new Set<string>();
    const property = fc.property(story, (told) => {
      const { standIns, turns, writers, pass } = play(told);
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
});
