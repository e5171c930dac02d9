import { expect } from 'chai';
import { Baseline } from '../../src/check/baseline.js';
import { planTrials, shardOf } from '../../src/check/plan.js';
import type { Write } from '../../src/check/run.js';
import { callingStep } from '../../src/check/scenario.js';
import { collectionKey, type Life } from '../../src/check/state/life.js';
import { pastVersions } from '../../src/check/strikes/past.js';
import { describeTrial } from '../../src/check/trial.js';
import { gone, made, runOf, store } from './support.js';

const STEPS = [callingStep('one', 'one', async () => {})];
const write = (verb: string, life: Life): Write => ({
  target: { ...life, verb, subresource: '' },
  paths: [''],
  step: 1,
  isConditional: verb === 'update',
});
const planOf = (...runs: ReturnType<typeof runOf>[]) => planTrials(new Baseline(runs, []), STEPS, []);

describe('check: the plan', () => {
  it('names a trial by what it strikes, in whatever order and under whatever random name that comes', () => {
    const ids = [['bcdfg', 1] as const, ['hjklm', -1] as const].map(([suffix, order]) => {
      const lives = [made('Job', `a-${suffix}`, { metadata: { generateName: 'a-' } }), made('Job', 'b')];
      const writes = lives.map((life) => write('create', life)).toSorted(() => order);
      return planOf(runOf(lives, writes)).map(({ id }) => id);
    });
    expect(ids[0]).to.have.length(6).and.to.have.members(ids[1]!);
  });

  it('begins with the crash after a deletion, and tries a conflict only where a version is named', () => {
    const job = made('Job', 'a');
    const plan = planOf(
      runOf(
        [job],
        ['update', 'create', 'delete'].map((verb) => write(verb, job)),
      ),
    );
    expect(describeTrial(plan[0]!)).to.equal('the operator was killed just after its delete jobs default/a');
    expect(plan.filter(({ mishap }) => mishap === 'conflict').map(({ target }) => target.verb)).to.eql([
      'update',
    ]);
  });

  it('shows old versions only to an operator whose reads allow them', () => {
    const run = runOf([store(made('Vault', 'a'), { status: { ready: true } })]);
    expect(planOf(run)).to.eql([]);
    run.calls.readOld.add(collectionKey(run.lives[0]!));
    expect(planOf(run).map(({ mishap }) => mishap)).to.eql(['stale']);
  });

  for (const objects of [2, 40]) {
    it(`gives each trial of ${objects} objects to one shard`, () => {
      const lives = Array.from({ length: objects }, (_, index) => made('Job', `job${index}`));
      const plan = planOf(
        runOf(
          lives,
          lives.map((life) => write('create', life)),
        ),
      );
      const shards = [1, 2, 3].map((index) => shardOf(plan, index, 3));
      expect(shards.flat()).to.have.members(plan);
      for (const shard of shards) expect(shard.length).to.be.at.least(plan.length / 5);
    });
  }

  it('picks the versions that each step has made out of date', () => {
    const first = store(made('Vault', 'a', { spec: { size: 1 } }), {
      spec: { size: 1 },
      status: { ready: true },
    });
    store(first, { spec: { size: 2 } }, 2);
    gone(store(first, { metadata: { deletionTimestamp: 'now' } }, 3), 3);
    const lives = [first, made('Vault', 'a', {}, 4)];
    const picked = [1, 2, 3, 4].map((step) =>
      pastVersions(lives, step).map(({ object }) =>
        first.versions.findIndex((each) => each.object === object),
      ),
    );
    expect(picked).to.eql([[0], [1], [3], [3]]);
  });
});
