import { expect } from 'chai';
import { parse } from 'yaml';
import { explain } from '../../../src/base/errors.js';
import { Log, MAX_LOG_BYTES } from '../../../src/sandbox/node/containers/log.js';
import { execRuleToPaste, fits, ruleToPaste } from '../../../src/sandbox/node/rules/matching.js';
import { RuleBook } from '../../../src/sandbox/node/rules/rule-book.js';
import { parseRules } from '../../../src/sandbox/node/rules/rules.js';
import { admits } from '../../../src/sandbox/node/scheduling/fit.js';
import { keptLog } from '../../support/log.js';

const asInTheFile = (text: string) => parse(text, { schema: 'failsafe' });

describe('pods rules', () => {
  it("reads the file's text as the library's values", () => {
    const [rule] = parseRules(
      asInTheFile(
        "[{ labels: { tier: 1 }, ports: { 80: 8080 }, exec: [{ command: '^a', exitCode: 3, stderr: '' }] }]",
      ),
    );
    expect(rule).to.deep.include({ labels: { tier: '1' }, ports: { 80: 8080 } });
    expect(rule!.exec[0]).to.include({ exitCode: 3, stderr: undefined });
  });

  const WRONG: [string, RegExp][] = [
    ['{ image: a }', /^"pods" has a wrong value\. Give a list/],
    ['[{}, redis]', /^pods rule 2 has a wrong value\. Give a mapping/],
    ['[{ imag: a }]', /^pods rule 1 has the unknown key "imag"\. Did you mean image\?/],
    ["[{ image: '' }]", /^"image" of pods rule 1 is empty/],
    ['[{ labels: app=cache }]', /^"labels" of pods rule 1 .* \{ app: cache \}/],
    ['[{ run: [redis-server, --save] }]', /^"run" of pods rule 1 .*Give text/],
    ['[{ ports: [80] }]', /^"ports" of pods rule 1/],
    ['[{ ports: { http: 80 } }]', /^a port in "ports" of pods rule 1 .* 1 to 65535/],
    ['[{ ports: { 80: 70000 } }]', /^a port in "ports" of pods rule 1/],
    ['[{ exec: { command: a } }]', /^"exec" of pods rule 1 .*a list/],
    ["[{ exec: [{}, { command: '(' }] }]", /^"command" of exec rule 2 of pods rule 1 .*regular expression/],
    ['[{ exec: [{ exitcode: 1 }] }]', /Did you mean exitCode\?/],
    ['[{ exec: [{ exitCode: 256 }] }]', /^"exitCode" of exec rule 1 of pods rule 1 .* 0 to 255/],
    ['[{ exec: [{ run: a, stdout: b }] }]', /^exec rule 1 of pods rule 1 has both "run" and "stdout"/],
  ];
  for (const [text, message] of WRONG) {
    it(`names the rule that is wrong in ${text}`, () => {
      expect(() => parseRules(asInTheFile(text)))
        .to.throw()
        .that.satisfies((error: any) => error.code === 'INVALID_OPTION' && message.test(explain(error)));
    });
  }

  const IMAGES: [glob: string, image: string, isFit: boolean][] = [
    ['redis:*', 'redis:7', true],
    ['redis:*', 'redis', true],
    ['redis:*', 'docker.io/library/redis:7', true],
    ['docker.io/library/redis:*', 'redis:7', true],
    ['redis:7', 'redis:7@sha256:00', true],
    ['redis', 'redis:7', true],
    ['*/awx:*', 'quay.io/ansible/awx:24', true],
    ['localhost:5000/app:?', 'localhost:5000/app:1', true],
    ['redis:*', 'bitnami/redis:7', false],
    ['redis:*', 'redis-exporter:1', false],
    ['redis:7', 'redis:7.2', false],
    ['redis:latest', 'redis:7', false],
    ['a.c', 'abc', false],
  ];
  for (const [glob, image, isFit] of IMAGES)
    it(`${glob} ${isFit ? 'fits' : 'does not fit'} ${image}`, () =>
      expect(fits({ image: glob }, { image })).to.equal(isFit));

  it('needs all of image, labels and namespace to fit', () => {
    const rule = { image: 'a', namespace: 'shop', labels: { app: 'x' } };
    const changes = [
      {},
      { image: 'b' },
      { namespace: 'other' },
      { labels: { app: 'y' } },
      { labels: undefined },
    ];
    expect(changes.map((change) => fits(rule, { ...rule, ...change }))).to.deep.equal([
      true,
      false,
      false,
      false,
      false,
    ]);
  });

  const COMMANDS = [
    ['rabbitmqctl', 'change_password', 'admin', 'hunter2'],
    ['mysql', '-phunter2'],
    ['/bin/sh', '-c', 'PGPASSWORD="my hunter2" psql'],
    ['bash', '-ec', '\n  awx-manage showmigrations | grep hunter2'],
    ["it's", '(hunter2)'],
    ['[', 'hunter2'],
  ];
  for (const args of COMMANDS) {
    it(`suggests a rule that fits ${JSON.stringify(args)}, without its arguments`, () => {
      const image = 'localhost:5000/db@sha256:00';
      const pasted = ruleToPaste(image, `exec: [${execRuleToPaste(args)}]`);
      expect(pasted).not.to.match(/hunter2|\n/);
      const book = new RuleBook(asInTheFile(pasted), undefined, keptLog().logger);
      expect(book.execRuleFor({ image }, args)).not.to.equal(undefined);
    });
  }

  it('warns of the rules that never fitted, and remembers the others through a save', () => {
    const { logger, warnings } = keptLog();
    const book = new RuleBook([{ image: 'a', exec: [{ command: '^ls' }] }], undefined, logger);
    book.execRuleFor({ image: 'a' }, ['ls']);
    book.replace([
      { image: 'b' },
      { image: 'a', exec: [{ command: '^ls', stdout: 'new' }, { command: '^rm' }] },
      { image: 'a' },
    ]);
    expect(() => book.replace([{ image: [] }])).to.throw('pods rule 1');
    book.warnOfUnused();
    expect(warnings.map((line) => line.split(' never fitted')[0])).to.deep.equal([
      'pods rule 1, {"image":"b"},',
      "exec rule 2 of pods rule 2, '^rm',",
      'pods rule 3, {"image":"a"},',
    ]);
  });
});

describe("a container's log", () => {
  const textOf = (log: Log, lines?: number) =>
    String(Buffer.concat(log.tail(lines).map(({ bytes }) => bytes)));

  it('counts lines however they were written', () => {
    const log = new Log(AbortSignal.abort());
    for (const part of ['one\ntw', 'o\n', 'thr', 'ee']) log.append('stdout', Buffer.from(part));
    expect([0, 1, 2, 9].map((lines) => textOf(log, lines))).to.deep.equal([
      '',
      'three',
      'two\nthree',
      'one\ntwo\nthree',
    ]);
  });

  it('keeps only the newest output', () => {
    const log = new Log(AbortSignal.abort());
    for (let count = 0; count < 500; count++)
      log.append('stdout', Buffer.from(`${count}\n`.padStart(65_536)));
    expect(textOf(log).length).to.be.within(MAX_LOG_BYTES / 2, 2 * MAX_LOG_BYTES);
    expect(textOf(log, 1).trim()).to.equal('499');
  });
});

describe('whether a node admits a Pod', () => {
  const taints = [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }];
  const affinity = (...nodeSelectorTerms: object[]) => ({
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
  });
  const label = (key: string, operator: string, ...values: string[]) => ({
    matchExpressions: [{ key, operator, values }],
  });
  const CASES: [node: object, pod: object, isAdmitted: boolean][] = [
    [{ unschedulable: true }, {}, false],
    [{ unschedulable: true }, { tolerations: [{ operator: 'Exists' }] }, true],
    [{ taints }, {}, false],
    [{ taints }, { tolerations: [{ key: 'gpu', value: 'yes' }] }, true],
    [{ taints }, { tolerations: [{ key: 'gpu', value: 'no' }] }, false],
    [{ taints }, { tolerations: [{ key: 'gpu', operator: 'Exists', effect: 'NoExecute' }] }, false],
    [{ taints: [{ key: 'gpu', effect: 'PreferNoSchedule' }] }, {}, true],
    [{}, { nodeSelector: { size: '2' } }, true],
    [{}, { nodeSelector: { size: '3' } }, false],
    [{}, affinity(label('size', 'NotIn', '2'), label('size', 'Gt', '1')), true],
    [{}, affinity(label('size', 'Lt', '2'), label('constructor', 'Exists'), {}), false],
    [{}, affinity({ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['one'] }] }), true],
  ];
  for (const [spec, podSpec, isAdmitted] of CASES) {
    it(`is ${isAdmitted} for ${JSON.stringify([spec, podSpec])}`, () => {
      const node: any = { metadata: { name: 'one', labels: { size: '2' } }, spec: { taints: [], ...spec } };
      expect(admits(node, { spec: podSpec } as any)).to.equal(isAdmitted);
    });
  }
});
