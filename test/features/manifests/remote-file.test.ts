import { existsSync } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { RemoteFile } from '../../../src/features/manifests/remote-file.js';
import { runScript, widgetCrd } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { authority, type FarEnd, failureOf, save, setEnv, startFarEnd } from '../../support/far-end.js';
import { keptLog } from '../../support/log.js';
import { east, groupForTest, yaml } from './support.js';

describe('manifests at a URL', () => {
  let server: FarEnd;
  let cache: string;
  let extraCa: string;
  const read = async (url: string) => new RemoteFile(url, { extraCa }, keptLog().logger).read(undefined);

  beforeEach(async () => {
    [server, cache, extraCa] = [await startFarEnd(), tempFolder(), save(authority.cert)];
    setEnv({ XDG_CACHE_HOME: cache });
  });

  it('are fetched once, through redirects, and then serve offline', async () => {
    const { group, crdPath } = groupForTest();
    server.answer = ({ url }, response) =>
      url === '/latest'
        ? response.writeHead(302, { location: '/v1' }).end()
        : response.end(yaml(widgetCrd(group)));
    const crds = `${server.origin}/latest`;
    await runScript('true', { crds, extraCa });
    expect((await east.get(crdPath)).status).to.equal(200);
    server.answer = (_, response) => response.destroy();
    expect((await read(crds)).map(({ file }) => file)).to.eql([crds]);
  });

  const endless = function* () {
    for (const chunk = Buffer.alloc(2 ** 20, '#'); ;) yield chunk;
  };
  const FAULTS: Record<string, FarEnd['answer']> = {
    'status 404': (_, response) => response.writeHead(404).end(),
    'the address of the raw file': (_, response) => response.end('\n<!DOCTYPE html>\n<p>a: b: c</p>'),
    'not valid YAML': (_, response) => response.end('a: ['),
    'cannot fetch': (_, response) =>
      response.writeHead(200, { 'content-length': 99 }).write('kind: A\n', () => response.destroy()),
    'limit of 256 MiB': (_, response) => pipeline(Readable.from(endless()), response, () => {}),
  };
  for (const [said, answer] of Object.entries(FAULTS)) {
    it(`are not kept, and the error names no token: ${said}`, async () => {
      server.answer = answer;
      const error = await failureOf(read(`${server.origin}/a.yaml?token=s3cret`));
      expect(explain(error))
        .to.include(said)
        .and.include(`${server.origin}/a.yaml`)
        .and.not.include('s3cret');
      expect([error.code, existsSync(`${cache}/kdevproxy`)]).to.eql(['INVALID_FILE', false]);
    });
  }

  it('go through HTTPS_PROXY', async () => {
    setEnv({
      HTTPS_PROXY: server.origin.replace('https:', 'http:'),
      NO_PROXY: undefined,
      no_proxy: undefined,
    });
    const error = await failureOf(read('https://manifests.invalid/a.yaml'));
    expect(error.message).to.include(new URL(server.origin).host);
  });

  it('are refused without TLS', async () => {
    expect((await failureOf(read(server.origin.replace('https:', 'http:')))).code).to.equal('INVALID_OPTION');
  });
});
