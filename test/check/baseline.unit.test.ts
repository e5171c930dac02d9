import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { expect } from 'chai';
import type { Life } from '../../src/check/state/life.js';
import { baselineOf, differences, gone, made, ownedBy, store } from './support.js';

const random = () => randomBytes(8).toString('hex');
const settings = (data: object) => made('ConfigMap', 'settings', { data });
const login = (password: string) => made('Secret', 'login', { data: { password: btoa(password) } });
const worker = (suffix: string, size = '1') =>
  made('ConfigMap', `worker-${suffix}`, { metadata: { generateName: 'worker-' }, data: { size } });
const brief = (found: ReturnType<typeof differences>) =>
  found.map(({ kind, path, expected, got }) => [kind, path, expected, got]);
const withConditions = (statuses: Record<string, string>) =>
  made('Job', 'a', {
    status: { conditions: Object.entries(statuses).map(([type, status]) => ({ type, status })) },
  });

describe('check: what does not count', () => {
  // Each is called with 0, 1 and 2 for the clean runs, and with 3 for the trial.
  const cases: Record<string, (run: number) => Life[]> = {
    'a password and its hash': () => {
      const password = random();
      return [login(password), settings({ hash: createHash('sha256').update(password).digest('hex') })];
    },
    'a name that the server made up': (run) => [worker(['bcdfg', 'hjklm', 'npqrs', 'tvwxz'][run]!)],
    'a name that the operator made up, and a mention of it': () => {
      const name = `job-${random()}`;
      return [made('Job', name), settings({ job: name })];
    },
    'a namespace with a random name': (run) => {
      const namespace = ['test-red-fox', 'test-red-owl', 'test-old-cat', 'test-shy-elk'][run]!;
      return [
        made('Namespace', namespace, { metadata: { namespace: '' } }),
        made('Job', 'a', { metadata: { namespace } }),
      ];
    },
    'a random key': () => [settings({ [`k${random()}`]: 'x', size: '1' })],
    'a UID': (run) => [settings({ id: run < 3 ? '0b1c2d3e-0000-4000-8000-000000000000' : randomUUID() })],
    'times that the clean runs happened to share': (run) => {
      const now = new Date(Math.floor(Date.now() / 3.6e6) * 3.6e6 + (run < 3 ? 1001 : 77_007));
      return [
        settings({
          iso: now.toISOString(),
          http: now.toUTCString().slice(17),
          ms: now.getTime(),
          s: `at ${Math.floor(now.getTime() / 1000)}`,
        }),
      ];
    },
    'the order of a list': (run) => [
      made('Job', 'a', { spec: { zones: run < 3 ? ['a', 'b'] : ['b', 'a'] } }),
    ],
    'how many generations it took': (run) => {
      const generation = run < 3 ? 1 : 4;
      return [made('Job', 'a', { metadata: { generation }, status: { observedGeneration: generation } })];
    },
    "a condition's message": (run) => [
      made('Job', 'a', { status: { conditions: [{ type: 'Ready', message: `${run < 3}` }] } }),
    ],
    'a condition that held for a while in some runs only': (run) => [
      withConditions({ Ready: 'True', ...(run < 3 && { Progressing: 'False' }) }),
    ],
    'a Pod that Kubernetes replaced on the way': (run) => [
      ...(run < 3 ? [] : [gone(made('Pod', 'a'))]),
      made('Pod', 'a'),
    ],
    'an object made for an owner that had just gone': (run) => {
      const owner = gone(made('Vault', 'a'));
      return run < 3 ? [owner] : [owner, gone(made('Job', 'a', ownedBy(owner)))];
    },
    'what each start of the operator makes': (run) =>
      Array.from({ length: run < 3 ? 1 : 2 }, () => ({
        ...made('Job', `member-${random()}`, {}, 0),
        atStart: 'made',
      })),
    'what each start of the operator writes': (run) => {
      const life: Life = {
        ...made('Secret', 'certificate', { data: { key: btoa(random()) } }, 0),
        atStart: 'written',
      };
      return [run < 3 ? life : store(life, { data: { key: btoa(random()) } })];
    },
  };
  for (const [name, world] of Object.entries(cases)) {
    it(name, () => {
      expect(baselineOf(world).disagreements()).to.eql([]);
      expect(differences(world, world(3))).to.eql([]);
    });
  }
});

describe('check: what counts', () => {
  const file = (size: number) => settings({ file: `size=${size}\nseed=${random()}` });
  const cases: Record<string, [clean: () => Life[], faulty: () => Life[], found: unknown[][]]> = {
    'a value': [
      () => [settings({ size: 15 })],
      () => [settings({ size: 10 })],
      [['ConfigMap', 'data.size', 15, 10]],
    ],
    'a size that looks like a time': [
      () => [settings({ bytes: 2_000_000_000 })],
      () => [settings({ bytes: 1_610_612_736 })],
      [['ConfigMap', 'data.bytes', 2_000_000_000, 1_610_612_736]],
    ],
    'a condition that holds in one run only': [
      () => [withConditions({ Ready: 'True' })],
      () => [withConditions({ Ready: 'True', Degraded: 'True' })],
      [
        ['Job', 'status.conditions[type=Degraded].status', undefined, 'True'],
        ['Job', 'status.conditions[type=Degraded].type', undefined, 'Degraded'],
      ],
    ],
    'a status that was never written': [
      () => [withConditions({ Ready: 'False' })],
      () => [withConditions({})],
      [
        ['Job', 'status.conditions[type=Ready].status', 'False', undefined],
        ['Job', 'status.conditions[type=Ready].type', 'Ready', undefined],
      ],
    ],
    'a missing object': [() => [settings({})], () => [], [['ConfigMap', undefined, 'present', 'absent']]],
    'a second object of a random name': [
      () => [worker('bcdfg')],
      () => [worker('hjklm'), worker('npqrs')],
      [['ConfigMap', undefined, '1 of them', '2 of them']],
    ],
    'a value in one of several objects of random names': [
      () => [worker('bcdfg', '1'), worker('hjklm', '2')],
      () => [worker('npqrs', '2'), worker('tvwxz', '3')],
      [['ConfigMap', 'data.size', '1', '3']],
    ],
    'an object that was deleted and made again': [
      () => [settings({})],
      () => [gone(settings({})), settings({})],
      [['ConfigMap', undefined, 'never deleted', 'deleted once']],
    ],
    'a status that is behind': [
      () => [made('Job', 'a', { metadata: { generation: 2 }, status: { observedGeneration: 2 } })],
      () => [made('Job', 'a', { metadata: { generation: 2 }, status: { observedGeneration: 1 } })],
      [['Job', 'status.observedGeneration', '<the latest>', '<an earlier one>']],
    ],
  };
  for (const [name, [clean, faulty, found]] of Object.entries(cases))
    it(name, () => expect(brief(differences(clean, faulty()))).to.eql(found));

  it('a random field that is missing', () => {
    const [found, ...more] = differences(() => [settings({ seed: random() })], [settings({})]);
    expect([found!.path, found!.got, more]).to.eql(['data.seed', undefined, []]);
  });

  it('a line of a file that also has a random one', () => {
    expect(differences(() => [file(2)], [file(2)])).to.eql([]);
    expect(differences(() => [file(2)], [file(1)])[0]!.got).to.contain('size=1');
  });

  it('a copy of a password that its Secret does not have, which stays hidden', () => {
    const pair = (stored: string, copied = stored) => [login(stored), settings({ url: `db/${copied}` })];
    const [stored, copied] = [random(), random()];
    const found = differences(() => pair(random()), pair(stored, copied));
    expect(found.map(({ path }) => path)).to.eql(['data.url']);
    expect(JSON.stringify(found)).not.to.match(new RegExp(`${stored}|${copied}`));
  });

  it("a Secret's value, which stays hidden", () => {
    const found = differences(() => [login('right-horse')], [login('wrong-horse')]);
    expect(brief(found)).to.eql([
      ['Secret', 'data.password', '[hidden: part of a Secret]', '[hidden: part of a Secret]'],
    ]);
  });

  it('clean runs that have different objects disagree', () => {
    const world = (run: number) => (run === 1 ? [settings({})] : []);
    expect(
      baselineOf(world)
        .disagreements()
        .map(({ mismatch }) => mismatch.life.name),
    ).to.eql(['settings']);
    expect(baselineOf(world, ['ConfigMap']).disagreements()).to.eql([]);
  });
});

describe('check: --ignore-field', () => {
  const job = (value: string) => [
    made('Job', 'a', {
      metadata: { annotations: { 'example.com/try': value } },
      status: { conditions: [{ type: 'Ready', reason: value }] },
    }),
  ];
  const [ANNOTATION, REASON] = [
    'metadata.annotations["example.com/try"]',
    'status.conditions[type=Ready].reason',
  ];
  const cases: [given: string, left: string[]][] = [
    ['Job', []],
    ['jobs', []],
    ['Pod', [ANNOTATION, REASON]],
    ['Job:status', [ANNOTATION]],
    ['Job:stat', [ANNOTATION, REASON]],
    ['job:.status.conditions[*].reason', [ANNOTATION]],
    ['Job:status.conditions[].reason', [ANNOTATION]],
    [`Job:${REASON}`, [ANNOTATION]],
    [`Job:${ANNOTATION}`, [REASON]],
    ['Job:metadata.annotations.example.com/try', [REASON]],
    ['Job:metadata.annotations.example\\.com/try', [REASON]],
  ];
  for (const [given, left] of cases)
    it(given, () =>
      expect(differences(() => job('a'), job('b'), [given]).map(({ path }) => path)).to.eql(left),
    );
});
