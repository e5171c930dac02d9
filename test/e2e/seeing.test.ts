import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import { runCli, startCli } from '../support/processes.js';
import { configMap, configMaps } from '../support/proxied.js';
import { newNamespace, sharedSandbox } from '../support/sandbox.js';

async function serve(...flags: string[]) {
  const { kubeconfigPath } = await sharedSandbox();
  return startCli(['serve', '--kubeconfig', kubeconfigPath, '--port=0', ...flags]);
}

const post = (url: string, object: object) =>
  fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(object),
  });

describe('seeing calls through serve', () => {
  it('logs on stderr alone, and leaves a complete record after Ctrl-C', async () => {
    const namespace = await newNamespace();
    const record = join(tempFolder(), 'calls.jsonl');
    const cli = await serve('--record', record, '--inspect');
    const [ready, address] = await cli.waitFor(/Starting to serve on (\S+)\n/);
    const [, page] = await cli.waitFor(/live page: (\S+)\n/);
    expect((await fetch(page!)).status).to.equal(200);

    const collection = `http://${address}${configMaps(namespace)}`;
    await post(collection, configMap('one'));
    await post(collection, configMap('\x1b[2Jtwo'));
    await Promise.all(Array.from({ length: 50 }, () => fetch(`${collection}/one`)));
    const { status, stdout, stderr } = await cli.stop('SIGINT');

    expect([status, stdout]).to.deep.equal([0, ready]);
    expect(stderr).to.match(
      new RegExp(`^kdevproxy: c-m-east create configmaps ${namespace}/one 201 [\\d.]+m?s \\[node\\]$`, 'm'),
    );
    expect(stderr)
      .to.include(String.raw`/\u001b[2Jtwo 422`)
      .and.not.include('\x1b');
    expect(stderr)
      .to.match(/configmaps +create 2 \(1 failed\), get 50\n$/)
      .and.not.include(' get configmaps');
    const ids = readFileSync(record, 'utf8')
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line).id);
    expect(ids).to.deep.equal(Array.from({ length: 52 }, (_, index) => index + 1));
    expect(statSync(record).mode & 0o777).to.equal(0o600);
  });

  it('says where the page and the kubeconfig are at any log level, unless --json does', async () => {
    const cli = await serve('--inspect', '--secure', '--log-level=error');
    await cli.waitFor(/Starting to serve/);
    expect((await cli.stop()).stderr).to.match(/^kdevproxy: live page: http\S+\n.* the kubeconfig \S+\n$/);

    const env = { KUBECONFIG: (await sharedSandbox()).kubeconfigPath };
    const stderrWith = async (...flags: string[]) =>
      (await runCli(['run', '--inspect', '--log-level=warn', ...flags, '--', 'true'], { env })).stderr;
    expect(await stderrWith()).to.match(/^kdevproxy: live page: http\S+\n$/);
    expect(await stderrWith('--json')).to.equal('');
  });

  it("gives the page's URL with --json, and a call's fields with --log-format json", async () => {
    const cli = await serve('--json', '--inspect', '--log-format=json', '--log-level=debug');
    const { inspector, clusters } = JSON.parse((await cli.waitFor(/^\{"kubeconfig".*\n/m))[0]);
    expect((await fetch(inspector)).status).to.equal(200);
    expect((await fetch(new URL(inspector).origin)).status).to.equal(401);
    await fetch(`${clusters[0].url}/api/v1/namespaces/default`);
    const lines = (await cli.stop()).stderr
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines.find(({ verb }) => verb)).to.include({
      level: 'debug',
      context: 'c-m-east',
      verb: 'get',
      resource: 'namespaces',
      name: 'default',
      status: 200,
    });
  });
});
