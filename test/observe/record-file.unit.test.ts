import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { silentLogger } from '../../src/base/logger.js';
import type { Call } from '../../src/index.js';
import { openRecordFile } from '../../src/observe/record/file.js';
import { tempFolder } from '../support/cleanup.js';
import { failureOf, listenForTest } from '../support/far-end.js';
import { keptLog } from '../support/log.js';
import { ROOT } from '../support/processes.js';
import { skip } from '../support/programs.js';
import { scripted } from '../support/proxied.js';

const linesOf = (path: string) =>
  readFileSync(path, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

describe('the record', () => {
  it('replaces an older file, makes it private, and has what calls() has', async () => {
    const record = join(tempFolder({ 'calls.jsonl': 'old\n'.repeat(1000) }), 'calls.jsonl');
    const { proxy, send } = await scripted(undefined, { record });
    await send('/api/v1/namespaces/a/pods?labelSelector=app%3Dweb&continue=abc');
    await send('/api/v1/nodes/%1B%C2%9B%E2%80%A8', { method: 'DELETE' });
    await proxy.close();
    expect(statSync(record).mode & 0o777).to.equal(0o600);
    expect(linesOf(record)).to.deep.equal(proxy.calls().map((call) => ({ v: 1, ...call })));
    expect(linesOf(record).map(({ query, name }) => query + name)).to.deep.equal([
      'labelSelector=app%3Dweb',
      '\x1b\x9b\u2028',
    ]);
    expect(readFileSync(record, 'utf8')).to.match(/^[ -~\n]+$/);
  });

  it('stays as it was when the start fails', async () => {
    const record = join(tempFolder({ 'calls.jsonl': 'old\n' }), 'calls.jsonl');
    const port = await listenForTest(createServer());
    for (const [code, options] of Object.entries({
      LISTEN_FAILED: { port },
      WRONG_CLUSTER: { expectUid: 'another' },
    })) {
      expect((await failureOf(scripted(undefined, { record, ...options }))).code).to.equal(code);
      expect(readFileSync(record, 'utf8')).to.equal('old\n');
    }
  });

  it('has the calls that one cluster served while another was starting', async () => {
    const record = join(tempFolder({ 'calls.jsonl': 'old\n' }), 'calls.jsonl');
    const file = await openRecordFile(record, silentLogger);
    file.add({ id: 1 } as Call);
    await file.begin();
    file.add({ id: 2 } as Call);
    await file.close();
    expect(linesOf(record).map(({ id }) => id)).to.deep.equal([1, 2]);
  });

  it('has the fields of its documentation, in that order', async () => {
    const record = join(tempFolder(), 'new/folder/calls.jsonl');
    const { proxy, send } = await scripted(undefined, { record });
    await send('/healthz');
    await proxy.close();
    const manual = readFileSync(`${ROOT}docs/record-format.md`, 'utf8');
    const fields = Object.keys(linesOf(record)[0]);
    expect(Array.from(manual.matchAll(/^\| `(\w+)` /gm), ([, name]) => name)).to.deep.equal(fields);
    expect(Object.keys(JSON.parse(/^\{"v".*/m.exec(manual)![0]))).to.deep.equal(fields);
  });

  it('has the calls that were still open at the end', async () => {
    const record = join(tempFolder(), 'calls.jsonl');
    const { proxy, server, open, start } = await scripted(
      ({ url }, response) => url!.includes('watch') && response.flushHeaders(),
      { record },
    );
    (await open('/api/v1/pods?watch=true')).on('error', () => {});
    start('/api/v1/nodes/slow', { method: 'DELETE' }).end();
    await once(server, 'request');
    await proxy.close();
    expect(linesOf(record).map(({ verb, status }) => `${verb} ${status}`)).to.deep.equal([
      'watch 200',
      'delete 0',
    ]);
  });

  it('reports a full disk once, and calls go on', async function () {
    if (!existsSync('/dev/full')) skip(this, 'there is no /dev/full');
    const { logger, matching } = keptLog();
    const { proxy, send } = await scripted(undefined, { record: '/dev/full', logger });
    for (let count = 0; count < 20; count++) expect((await send('/api/v1/pods')).status).to.equal(200);
    await proxy.close();
    expect(matching(/record/)).to.have.length(1);
    expect(matching(/record/)[0]).to.match(/^warn cannot write the record \/dev\/full: .*space.*Calls go on/);
  });

  it('refuses a path that cannot be written before any call is served', async () => {
    const folder = tempFolder({ file: '' });
    for (const record of [folder, join(folder, 'file/below')]) {
      const error = await scripted(undefined, { record }).catch((thrown) => thrown);
      expect(error).to.include({ code: 'INVALID_FILE' });
      expect(error.message).to.include(record);
    }
  });
});
