import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { tempFolder } from '../support/cleanup.js';
import {
  configFor,
  eventually,
  listenForTest,
  save,
  startFarEnd,
  steeredPlugin,
} from '../support/far-end.js';
import { startBastion } from '../support/hops.js';
import { createGreeting, installGreetings, OPERATOR, untilReconciled } from '../support/operator.js';
import { isRunning, ROOT, runCli, startCli, startOnTerminal } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { newNamespace, sharedSandbox } from '../support/sandbox.js';

const PROMPTING = {
  exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: `${ROOT}fixtures/plugins/prompt.sh` },
};

/** Calls the cluster each time that it gets SIGUSR2 or SIGINT, and prints the answer. */
const CALLER = `
const call = async () => {
  const answer = await fetch(process.env.KDEVPROXY_URL + '/api');
  console.log('answer', answer.status, await answer.text());
};
process.on('SIGUSR2', call).on('SIGINT', call);
setTimeout(() => {}, 120_000);
console.log('caller', process.pid, 'ready');
`;
const callerScript = () => join(tempFolder({ 'caller.mjs': CALLER }), 'caller.mjs');
const callerPid = async ({ waitFor }: ReturnType<typeof startCli>) =>
  Number((await waitFor(/caller\D+(?:\d+m)?(\d+)\S* ready/))[1]);

const hasSshFolder = (temporary: string) => readdirSync(temporary).some((name) => name.includes('ssh'));

describe('staying connected', () => {
  it('keeps the example operator reconciling through a token expiry, a killed tunnel and a restarted front', async function () {
    this.timeout(180_000);
    const [sandbox, bastion, namespace] = [
      await sharedSandbox(),
      await startBastion(this),
      await newNamespace(),
    ];
    await installGreetings('c-m-east');
    const token = sandbox.mintToken();
    const plugin = steeredPlugin({ token });
    const kubeconfig = sandbox.kubeconfigWith({ user: plugin.user });
    const run = startCli([
      'run',
      '--kubeconfig',
      kubeconfig,
      '-n',
      namespace,
      '--no-watch',
      ...bastion.flags,
      OPERATOR,
    ]);
    const expectReconciling = async (name: string) => {
      await createGreeting('c-m-east', namespace, name);
      await untilReconciled('c-m-east', namespace, name);
      await run.waitFor(new RegExp(`reconciled ${namespace}/${name}`));
    };
    await expectReconciling('at-first');

    plugin.set('status', { token: sandbox.mintToken() });
    sandbox.expireToken(token);
    await expectReconciling('after-expiry');
    expect(run.seen.output).not.to.match(/unauthenticated|does not accept the token/);

    process.kill(bastion.processes().find(({ isSsh }) => isSsh)!.pid, 'SIGKILL');
    await expectReconciling('after-tunnel');

    await sandbox.restartFront();
    await expectReconciling('after-front');

    expect([plugin.runs().length, bastion.logins()]).to.deep.equal([2, 2]);
    expect(run.seen.output).not.to.include(token);
    await run.stop();
    await eventually(() => bastion.processes().length === 0);
  });

  it('lets a plugin prompt at the start and again later, with our own keys off', async function () {
    const end = await startFarEnd();
    const run = startOnTerminal(this, [
      'run',
      '--kubeconfig',
      save(configFor(end.origin, PROMPTING)),
      '--no-secure',
      callerScript(),
    ]);
    await run.waitFor(/Token: /);
    run.type('first\n');
    const pid = await callerPid(run);
    await run.waitFor(/press r to restart/);

    // As our keys, these letters would restart the operator and quit.
    end.acceptOnly((token) => token === 'rq');
    process.kill(pid, 'SIGUSR2');
    await run.waitFor(/Token: /, 2);
    run.type('rq\n');
    await run.waitFor(/answer \S*200/);
    expect(end.tokens()).to.deep.equal(['first', 'first', 'rq']);
    run.type('q');
    await run.done;
  });

  it('does not prompt once a one-off command holds the terminal, and says how to log in', async function () {
    const end = await startFarEnd();
    const kubeconfig = save(configFor(end.origin, PROMPTING));
    const run = startOnTerminal(this, [
      'run',
      '--kubeconfig',
      kubeconfig,
      '--no-secure',
      '--',
      process.execPath,
      callerScript(),
    ]);
    await run.waitFor(/Token: /);
    run.type('first\n');
    const pid = await callerPid(run);
    end.acceptOnly(() => false);
    process.kill(pid, 'SIGUSR2');
    await run.waitFor(/answer \S*401.*there is no terminal.*Log in from another terminal/);
    expect(run.seen.output.match(/Token: /g)).to.have.length(1);
    process.kill(pid);
    await run.done;
  });

  it("lets ssh ask for a passphrase, and keeps the tunnel through the command's Ctrl-C", async function () {
    const [end, bastion] = [await startFarEnd(), await startBastion(this, { passphrase: 'open sesame' })];
    const flags = ['--kubeconfig', save(configFor(end.origin)), '--no-secure', ...bastion.flags];
    const run = startOnTerminal(this, ['run', ...flags, '--', process.execPath, callerScript()]);
    await run.waitFor(/Enter passphrase/);
    run.type('open sesame\n');
    const pid = await callerPid(run);
    for (const count of [1, 2]) {
      run.type('\x03');
      await run.waitFor(/answer \S*200/, count);
    }
    expect(bastion.logins()).to.equal(1);
    process.kill(pid);
    await run.done;
    await eventually(() => bastion.processes().length === 0);
  });

  it('stops with exit 1 at an unknown host key, also where ssh could ask', async function () {
    const bastion = await startBastion(this);
    bastion.trust('');
    const args = [
      'run',
      '--kubeconfig',
      save(configFor('https://cluster.test')),
      ...bastion.flags,
      '--',
      'echo',
      'ran',
    ];
    const { status, stdout, stderr } = await runCli(args);
    expect([status, stdout]).to.deep.equal([1, '']);
    expect(stderr).to.include('host key');
    expect((await startOnTerminal(this, args).done).output).to.include('host key');
  });

  it('leaves no ssh, no socket and no plugin behind when it is killed', async function () {
    const [end, bastion, plugin, TMPDIR] = [
      await startFarEnd(),
      await startBastion(this),
      steeredPlugin(),
      tempFolder(),
    ];
    plugin.set('hold');
    const flags = ['--kubeconfig', save(configFor(end.origin, plugin.user)), ...bastion.flags];
    const serve = startCli(['serve', '--port', '0', ...flags], { env: { TMPDIR } });
    await eventually(() => plugin.runs().length);
    expect([bastion.processes().length > 0, hasSshFolder(TMPDIR)]).to.deep.equal([true, true]);
    await serve.stop('SIGKILL');
    await eventually(() => bastion.processes().length === 0);
    await eventually(() => !isRunning(Number(readFileSync(plugin.file('pid'), 'utf8'))));
    await eventually(() => !hasSshFolder(TMPDIR));
  });

  for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
    it(`ends a jump host's ssh that is still waiting for an answer, after ${signal}`, async function () {
      needProgram(this, 'ssh');
      const silent = createServer();
      const jump = `ProxyCommand=ssh -F none -p ${await listenForTest(silent)} -W %h:%p 127.0.0.1`;
      const flags = ['--bastion', '127.0.0.1', '--bastion-option', jump];
      const [kubeconfig, TMPDIR] = [save(configFor('https://cluster.test')), tempFolder()];
      const serve = startCli(['serve', '-p', '0', '--kubeconfig', kubeconfig, ...flags], { env: { TMPDIR } });
      const [socket] = await once(silent, 'connection');
      await serve.stop(signal);
      await eventually(() => socket.resume().closed);
      await eventually(() => !hasSshFolder(TMPDIR));
    });
  }

  it('sends an upload again after an expiry, through the listener', async () => {
    const [end, plugin] = [await startFarEnd(), steeredPlugin()];
    const serve = startCli([
      'serve',
      '--port',
      '0',
      '--kubeconfig',
      save(configFor(end.origin, plugin.user)),
    ]);
    const [, address] = await serve.waitFor(/Starting to serve on (\S+)/);
    await eventually(() => end.seen.length);
    const bytes = Buffer.alloc(700_000, 'abcdefg');
    for (const [index, body] of [bytes, new Blob([bytes]).stream()].entries()) {
      end.acceptOnly((token) => token === `t${index + 2}`);
      const answer = await fetch(`http://${address}/api/v1/pods`, {
        method: 'POST',
        body,
        duplex: 'half',
      });
      expect(answer.status).to.equal(200);
      expect(end.seen.at(-1)!.body.equals(bytes)).to.equal(true);
    }
  });
});
