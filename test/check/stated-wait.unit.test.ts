import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { Retries } from '../../src/check/retries.js';
import { statedWait } from '../../src/check/stated-wait.js';
import { tempFolder } from '../support/cleanup.js';

function project(files: Record<string, string>): string {
  const folder = tempFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

describe('check: the wait that a source names', () => {
  const cases: [file: string, text: string, seconds: number][] = [
    ['src/main.rs', 'Action::requeue(Duration::from_secs(5 * 60))', 300],
    ['a.go', 'return ctrl.Result{RequeueAfter: time.Minute}, nil', 60],
    ['a.go', 'return ctrl.Result{RequeueAfter: time.Second * 90}, nil', 90],
    ['a.go', 'const pause = 2 * time.Minute\r\nvar r = Result{RequeueAfter: pause}\r\n', 120],
    ['a.go', 'queue.RetryAfter(\n\t45*time.Second,\n)', 45],
    ['A.java', 'return UpdateControl.noUpdate().rescheduleAfter(Duration.ofMinutes(3));', 180],
    ['A.java', 'control.rescheduleAfter(40, TimeUnit.SECONDS);', 40],
    ['a.py', 'raise kopf.TemporaryError("later", delay=240)', 240],
    ['a.mjs', 'setTimeout(again, 90_000);', 90],
    ['a.ts', 'const RETRY_MS: number = 2 * 60 * 1000;', 120],
    ['a.py', 'if error.status == 500: retry()', 0],
    ['a.py', 'RETRYABLE_STATUS_CODES = {502, 503}', 0],
    ['a.go', 'const resync = 10 * time.Hour', 0],
    ['a.go', 'const lifetime = 5 * time.Minute', 0],
    ['a.go', '// RequeueAfter: 5 * time.Minute', 0],
    ['a.js', 'setInterval(() => {}, 1e9);', 0],
  ];
  for (const [file, text, seconds] of cases)
    it(`reads ${seconds} s in ${JSON.stringify(text)}`, () =>
      expect(statedWait([project({ [file]: text })])!.ms).to.equal(1000 * seconds));

  it('passes over tests and dependencies', () => {
    const slow = 'time.Sleep(5 * time.Minute)';
    const folder = project({
      'a_test.go': slow,
      'test/e2e.go': slow,
      'vendor/a.go': slow,
      'internal/a.go': '\nr.RequeueAfter = 20 * time.Second',
    });
    expect(statedWait([folder])).to.eql({ ms: 20_000, place: `${folder}/internal/a.go:2` });
  });

  it('gives a program with no source five minutes, until it has been seen to try again', () => {
    const retries = new Retries([project({ manager: '' })]);
    expect(retries.longest.ms).to.be.above(300_000);
    retries.notePrompt();
    expect(retries.longest.ms).to.equal(0);
  });

  it('waits out what the source names, although other retries are prompt', () => {
    const retries = new Retries([project({ 'a.go': 'Result{RequeueAfter: 2 * time.Minute}' })]);
    retries.notePrompt();
    expect(retries.longest.ms).to.be.within(121_000, 150_000);
    expect(retries.longest.reason).to.match(/a\.go:1 names a wait of 2 min$/);
  });
});
