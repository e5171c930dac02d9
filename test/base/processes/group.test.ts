import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { startGroup } from '../../../src/base/processes/group.js';
import { startWatchdog } from '../../../src/base/processes/watchdog.js';
import { closeAfterTest, tempFolder } from '../../support/cleanup.js';

/** Every member inherits stdout, so `output` ends only when all of them are dead. */
async function groupOf(script: string, graceMs = 50_000) {
  const overdue: true[] = [];
  const group = await startGroup(
    { program: '/bin/sh', args: ['-c', script], cwd: '/' },
    {
      env: process.env,
      stdio: ['ignore', 'pipe', 'pipe'],
      graceMs,
      watchdog: closeAfterTest(startWatchdog()),
      onOverdue: () => overdue.push(true),
    },
  );
  return {
    ...group,
    overdue,
    ready: once(group.process.stderr!, 'data'),
    output: text(group.process.stdout!),
  };
}

describe('a process group', () => {
  it('gets one SIGTERM, however often it is stopped', async () => {
    const group = await groupOf(
      'trap "echo term" TERM; trap exit WINCH; echo >&2; for _ in $(seq 2400); do sleep 0.05; done',
    );
    await group.ready;
    group.stop();
    await once(group.process.stdout!, 'readable');
    group.stop();
    // A shell runs its traps in the order of the signals' numbers, so a second SIGTERM would come first.
    group.process.kill('SIGWINCH');
    await group.gone;
    expect([await group.output, group.overdue]).to.eql(['term\n', []]);
  });

  it('gets SIGKILL after the grace period', async () => {
    const group = await groupOf('trap "" TERM; echo >&2; sleep 600', 50);
    await group.ready;
    group.stop();
    expect(await group.gone).to.eql({
      code: null,
      signal: 'SIGKILL',
      status: 137,
      description: 'was ended by SIGKILL',
    });
    expect([await group.output, group.overdue]).to.eql(['', [true]]);
  });

  it('is gone only when its slowest member is', async () => {
    const mark = `${tempFolder()}/mark`;
    const group = await groupOf(
      `(trap 'sleep 0.3; touch ${mark}; exit' TERM; echo >&2; for _ in $(seq 2400); do sleep 0.05; done) & wait`,
    );
    await group.ready;
    group.stop();
    await group.gone;
    expect([existsSync(mark), group.overdue]).to.eql([true, []]);
  });

  it('takes along what a crashed leader left behind', async () => {
    const group = await groupOf('sleep 600 & exit 3');
    expect((await group.gone).status).to.equal(3);
    expect(await group.output).to.equal('');
  });
});
