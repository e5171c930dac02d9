import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect } from 'chai';
import { startOperator, startProxy } from '../../src/index.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { eventually, failureOf, listenForTest } from '../support/far-end.js';
import { sharedSandbox } from '../support/sandbox.js';

const SCRIPT = `
  process.on('SIGTERM', () => { console.log('orderly stop'); process.exit(0); });
  console.log('up', process.pid, process.env.KDEVPROXY_URL, process.env.WHO);
  setInterval(() => {}, 1000);`;

const script = () => join(tempFolder({ 'op.mjs': SCRIPT }), 'op.mjs');
const launchesOf = ({ output }: { output: string }) =>
  [...output.matchAll(/^up (\d+) (\S+) (\S+)$/gm)].map(([, pid, url, who]) => ({
    pid: Number(pid),
    url,
    who,
  }));

async function nthLaunch(operator: { output: string }, count: number) {
  await eventually(() => launchesOf(operator).length === count);
  return launchesOf(operator).at(-1)!;
}

describe('the three lifetimes', () => {
  it('crashes, stops and starts an operator while its proxy stays', async () => {
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const operator = closeAfterTest(await startOperator(script(), { kubeconfig, watch: false }));
    const first = await nthLaunch(operator, 1);

    await operator.crash();
    const second = await nthLaunch(operator, 2);
    expect(() => process.kill(first.pid, 0)).to.throw('ESRCH');
    expect(operator.output).not.to.include('orderly stop');

    await operator.stop();
    expect(() => process.kill(second.pid, 0)).to.throw('ESRCH');
    expect(operator.output).to.include('orderly stop');
    await operator.proxy.cluster().direct.waitFor({ apiVersion: 'v1', kind: 'Namespace', name: 'default' });

    await operator.start();
    expect((await nthLaunch(operator, 3)).url).to.equal(first.url);
    expect(operator.exits).to.eql([]);
  });

  it('runs operators behind a proxy that outlives them, and closes the last with it', async () => {
    const proxy = closeAfterTest(await startProxy({ kubeconfig: (await sharedSandbox()).kubeconfigPath }));
    const one = await startOperator(script(), { proxy, env: { WHO: 'one' } });
    const other = await startOperator(script(), { proxy, env: { WHO: 'other' } });
    const [first, second] = await Promise.all([nthLaunch(one, 1), nthLaunch(other, 1)]);
    expect([first.who, second.who, one.proxy]).to.eql(['one', 'other', proxy]);

    await one.close();
    await proxy.cluster().direct.waitFor({ apiVersion: 'v1', kind: 'Namespace', name: 'default' });
    expect(process.kill(second.pid, 0)).to.equal(true);

    await proxy.close();
    expect(await other.done).to.equal(0);
    expect((await failureOf(startOperator(script(), { proxy }))).hint).to.include('an open proxy');
  });

  it('lets many operators take turns behind one proxy, with no warning from Node', async () => {
    const warnings: string[] = [];
    const note = ({ name }: Error) => warnings.push(name);
    process.on('warning', note);
    afterTest(() => process.off('warning', note));
    const proxy = closeAfterTest(await startProxy({ kubeconfig: (await sharedSandbox()).kubeconfigPath }));
    for (let turn = 0; turn < 12; turn++) await (await startOperator(['sleep', '600'], { proxy })).close();
    expect(warnings).not.to.include('MaxListenersExceededWarning');
  });

  it('stops a first build in good order when the proxy fails beside it', async () => {
    const project = tempFolder({
      'package.json': JSON.stringify({ main: 'dist/op.js', scripts: { build: 'node build.js' } }),
      'build.js': `
        const { writeFileSync } = require('node:fs');
        process.on('SIGTERM', () => process.exit(writeFileSync('stopped', '')));
        writeFileSync('begun', '');
        setInterval(() => {}, 1000);`,
    });
    const refuseOnceBegun = createServer(async (_, answer) => {
      await eventually(() => existsSync(join(project, 'begun')));
      answer.writeHead(401).end();
    });
    const server = `http://127.0.0.1:${await listenForTest(refuseOnceBegun)}`;
    await failureOf(startOperator(project, { kubeconfig: (await sharedSandbox()).kubeconfigPath, server }));
    expect(existsSync(join(project, 'stopped'))).to.equal(true);
  });

  it('refuses options that would change a proxy or a sandbox that runs', async () => {
    const sandbox = await sharedSandbox();
    const proxy = closeAfterTest(await startProxy({ sandbox }));
    expect((await failureOf(startOperator(script(), { proxy, readOnly: true }))).message).to.include(
      '"readOnly"',
    );
    expect((await failureOf(startProxy({ sandbox, controllers: true }))).message).to.include('"controllers"');
  });
});
