import { randomUUID } from 'node:crypto';
import { Baseline } from '../../src/check/baseline.js';
import type { Run, Write } from '../../src/check/run.js';
import { parseIgnoredField } from '../../src/check/state/ignored.js';
import { addressKey, type Life, momentOf } from '../../src/check/state/life.js';
import { symptomOf } from '../../src/check/symptoms.js';
import { Calls } from '../../src/check/tap.js';
import { ROOT } from '../support/processes.js';

/** The folder of the operators with planted bugs. */
export const VAULTS = `${ROOT}fixtures/check`;

let revision = 0;

export function store(life: Life, { metadata, ...rest }: any = {}, step = 1): Life {
  const { name, namespace, uid } = life;
  const object = {
    ...rest,
    metadata: { name, namespace, uid, resourceVersion: String(++revision), ...metadata },
  };
  life.versions.push({ object, step });
  return life;
}

export function made(kind: string, name: string, body: any = {}, step = 1): Life {
  const { generateName, namespace = 'default' } = body.metadata ?? {};
  const address = {
    cluster: 'c',
    group: '',
    resource: `${kind.toLowerCase()}s`,
    namespace,
    name,
    generateName,
  };
  return store({ ...address, kind, uid: randomUUID(), versions: [] }, body, step);
}

export function gone(life: Life, step = 1): Life {
  life.end = { step, revision: ++revision };
  return life;
}

export const ownedBy = ({ uid }: Life) => ({ metadata: { ownerReferences: [{ uid }] } });

/** A run of one step, in which the operator has made everything but Pods. */
export function runOf(lives: Life[], writes: Write[] = []): Run {
  const ownObjects = new Set(lives.filter(({ kind }) => kind !== 'Pod').map(addressKey));
  const end = { moment: momentOf(lives), ownObjects, commandMs: 0, settleMs: 0, pauseMs: 0 };
  return { steps: [end], failure: undefined, hasStruck: false, lives, calls: new Calls(), writes };
}

export const baselineOf = (clean: (run: number) => Life[], ignored: string[] = []) =>
  new Baseline(
    [0, 1, 2].map((run) => runOf(clean(run))),
    ignored.map(parseIgnoredField),
  );

/** What a report would say of `faulty`, after three clean runs. */
export const differences = (clean: (run: number) => Life[], faulty: Life[], ignored?: string[]) =>
  baselineOf(clean, ignored)
    .judge(1, runOf(faulty).steps[0]!)
    .mismatches.map((mismatch) => symptomOf(mismatch, false).difference);
