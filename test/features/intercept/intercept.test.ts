import { readFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import { hasCode } from '../../../src/base/errors.js';
import { poll } from '../../../src/base/waiting.js';
import { type ProxyOptions, startOperator, startProxy } from '../../../src/index.js';
import { isReady } from '../../sandbox/node/support.js';
import { afterTest, closeAfterTest, tempFolder } from '../../support/cleanup.js';
import { eventually, failureOf, listenForTest } from '../../support/far-end.js';
import { keptLog } from '../../support/log.js';
import { sparePort } from '../../support/ports.js';
import { startCli } from '../../support/processes.js';
import { addUser } from '../../support/rancher-users.js';
import { sharedSandbox } from '../../support/sandbox.js';
import { east, mustCreate } from '../rbac/support.js';
import { newDeployment } from '../stand-in/support.js';
import {
  ADMISSION,
  CLUSTER,
  type Installation,
  keepWriting,
  MUTUAL_PORT,
  openRemote,
  type Remote,
  sideBySide,
  startWebhook,
  webhookConfiguration,
} from './support.js';

describe('--intercept', function () {
  this.timeout(120_000);
  let remote: Remote;
  before(async () => {
    remote = await openRemote();
  });
  after(() => remote.close());

  async function open(options: ProxyOptions) {
    const log = keptLog();
    const kubeconfig = remote.sandbox.kubeconfigPath;
    const given = {
      kubeconfig,
      intercept: true,
      logger: log.logger,
      serviceAccount: false as const,
      ...options,
    };
    return { ...log, proxy: closeAfterTest(await startProxy(given)) };
  }

  function kubeconfigWith(text: string, replaced = remote.sandbox.token): string {
    const config = readFileSync(remote.sandbox.kubeconfigPath, 'utf8').replaceAll(replaced, text);
    return join(tempFolder({ config }), 'config');
  }

  /** A way to the cluster that can be cut as a network is: nothing arrives, and nobody is told. */
  async function startLink() {
    const { origin, port } = new URL(remote.sandbox.front.origin);
    const sockets: Socket[] = [];
    let isCut = false;
    const server = createServer({ noDelay: true }, (near) => {
      const far = connect({ host: '127.0.0.1', port: Number(port), noDelay: true });
      for (const [from, to] of [
        [near, far],
        [far, near],
      ] as const) {
        sockets.push(from.on('error', () => to.destroy()).pipe(to));
        if (isCut) to.cork();
      }
    });
    const kubeconfig = kubeconfigWith(`https://127.0.0.1:${await listenForTest(server)}`, origin);
    function setCut(value: boolean) {
      isCut = value;
      for (const socket of sockets) socket[value ? 'cork' : 'uncork']();
    }
    return { kubeconfig, setCut };
  }

  async function serve(...args: string[]) {
    const running = startCli(['serve', '--port=0', '--intercept', ...args], {
      env: { KUBECONFIG: remote.sandbox.kubeconfigPath },
    });
    afterTest(() => running.child.kill('SIGCONT'));
    await running.waitFor(/intercepting /);
    return running;
  }

  describe('with --deployment', () => {
    async function deployed(how?: Installation) {
      const shop = await remote.deploy(how);
      await eventually(async () => (await shop.decider()) === 'deployed');
      const local = closeAfterTest(await startWebhook('local', remote.keys));
      const { deployment } = shop;
      return {
        ...shop,
        local,
        before: await shop.snapshot(),
        options: { deployment, besideDeployed: true, webhookPort: local.port },
        flags: [
          '--deployment',
          deployment,
          '--beside-deployed',
          '--no-service-account',
          `--webhook-port=${local.port}`,
        ],
      };
    }

    it('takes the calls, holds one during a restart, and leaves all as it was', async () => {
      const shop = await deployed();
      await remote.api.make(shop.policies, { metadata: { name: 'closed' }, spec: { podSelector: {} } });
      const { proxy, warnings, lines } = await open(shop.options);
      // The API server still has the connection on which the deployed copy has just answered.
      expect(await shop.decider()).to.equal('local');
      expect((await remote.api.get(shop.core('services/https:webhook:443/proxy/metrics'))).body).to.equal(
        'local',
      );
      expect(warnings).to.eql([]);
      expect(lines.join('\n')).to.include(
        `webhook /mutate create secrets ${shop.namespace}/probe (dry run): patched`,
      );
      const { items } = (await remote.api.get(shop.relayPods)).body;
      const given = ({ spec }: any) => [
        spec.automountServiceAccountToken,
        ...spec.volumes.map(({ secret }: any) => secret.secretName),
      ];
      expect(items.map(given)).to.eql([
        [false, 'serving'],
        [false, 'serving'],
      ]);
      expect((await remote.api.get(shop.policies)).body.items).to.have.length(3);

      shop.local.close();
      const restarted = pause(700).then(async () =>
        closeAfterTest(await startWebhook('changed', remote.keys, shop.local.port)),
      );

      expect(await shop.decider()).to.equal('changed');

      // An operator that stays down leaves its calls to the deployed copy, and gets them back.
      (await restarted).close();
      expect(await shop.decider()).to.equal('deployed');
      expect(warnings.join()).to.include(`nothing listens on 127.0.0.1:${shop.local.port}`);
      closeAfterTest(await startWebhook('back', remote.keys, shop.local.port));
      expect(await shop.decider()).to.equal('back');

      await proxy.close();
      expect(await shop.decider()).to.equal('deployed');
      expect(await shop.snapshot()).to.eql(shop.before);
      await shop.untilNoRelay();
    });

    it('leaves the end of the timeout to the deployed Pods when the operator stands at a breakpoint', async () => {
      const shop = await deployed({ hook: { timeoutSeconds: 3 } });
      const { warnings } = await open(shop.options);
      shop.local.slowDown(60_000);
      expect(await shop.decider()).to.equal('deployed');
      await eventually(() => /goes on without your operator .no answer/.test(warnings.join()));
    });

    it('moves only bytes, and says so, for a client certificate or a key that it cannot find', async () => {
      const [mutual, keyless] = await Promise.all([
        deployed({ port: MUTUAL_PORT }),
        deployed({ certificate: 'in no Secret' }),
      ]);
      const demands = { ...remote.keys, ca: remote.authority.cert, requestCert: true };
      const { port: webhookPort } = closeAfterTest(await startWebhook('mutual', demands));
      const runs = await Promise.all([open({ ...mutual.options, webhookPort }), open(keyless.options)]);
      expect([await mutual.decider(), await keyless.decider()]).to.eql(['mutual', 'local']);
      expect(runs[0].warnings.join()).to.include('because its caller has a client certificate');
      expect(runs[1].warnings.join()).to.include('because no Secret that you can read');
    });

    it('refuses --scale-down where the cluster cannot pass over a webhook', async () => {
      const shop = await deployed();
      const { token } = await addUser(remote.sandbox, 'project-owner', {
        cluster: CLUSTER,
        namespaces: [shop.namespace],
      });
      const options = { ...shop.options, besideDeployed: false, scaleDown: true };
      const { message, hint } = await failureOf(open(options));
      expect(message).to.include(`the MutatingWebhookConfiguration ${shop.namespace} needs an answer`);
      expect(hint).to.include('--beside-deployed');
      const unseen = await failureOf(open({ ...options, kubeconfig: kubeconfigWith(token) }));
      expect(unseen.message).to.include(`seems to serve webhooks at webhook.${shop.namespace}.svc`);
      expect(await shop.snapshot()).to.eql(shop.before);
      expect(
        (await remote.api.get(shop.deployments)).body.items.map(({ metadata }: any) => metadata.generation),
      ).to.eql([1]);

      const optional = await deployed({ hook: { failurePolicy: 'Ignore' } });
      await open({ ...optional.options, besideDeployed: false, scaleDown: true });
      await eventually(async () => (await optional.decider()) === 'local');
    });

    it('refuses a relay that cannot reach the deployed Pods, before any call moves', async () => {
      const shop = await deployed();
      // As a network policy would: the Pod listens, but the relay's Service does not lead to it.
      const [{ metadata }] = (await remote.api.get(shop.core('pods'))).body.items;
      const failing = failureOf(open(shop.options));
      const services = shop.core('services?labelSelector=kdevproxy/relay');
      const { items } = await remote.api.until(services, (list) => list.items.length > 0);
      await remote.api.patch(shop.core(`services/${items[0].metadata.name}`), {
        spec: { selector: { app: metadata.uid } },
      });
      expect((await failing).message).to.match(
        /relay cannot reach the port 9443 .* while your laptop is away/,
      );
      expect(await shop.snapshot()).to.eql(shop.before);
      await shop.untilNoRelay();
    });

    it('says when GitOps takes the Service back, which needs no force', async () => {
      const shop = await deployed();
      const { proxy, warnings } = await open(shop.options);
      expect(await shop.decider()).to.equal('local');
      await remote.apply(shop.servicePath, shop.service);
      await eventually(() => warnings.length > 0);
      expect(warnings[0]).to.include(`gitops has taken the Service ${shop.namespace}/webhook back`);
      expect(await shop.decider()).to.equal('deployed');
      await proxy.close();
      const [service, hooks] = await shop.snapshot();
      service!.metadata.managedFields[0].time = shop.before[0]!.metadata.managedFields[0].time;
      expect([service, hooks]).to.eql(shop.before);
    });

    it("works for a project's owner, and gives the Service back when someone deletes the relay", async () => {
      const shop = await deployed();
      const { token } = await addUser(remote.sandbox, 'project-owner', {
        cluster: CLUSTER,
        namespaces: [shop.namespace],
      });
      const { proxy, warnings } = await open({ ...shop.options, kubeconfig: kubeconfigWith(token) });
      expect(warnings.join()).to.match(/may go on calling the deployed Pods.*rollout restart.*forbidden/);
      remote.deployed.hangUp();
      await eventually(async () => (await shop.decider()) === 'local');
      await remote.api.delete(`${shop.deployments}?labelSelector=kdevproxy/relay`);
      await remote.api.until(shop.servicePath, ({ spec }) => spec.selector.app === 'operator');
      expect(warnings.join()).to.include('its relay was deleted');
      await proxy.close();
      expect(await shop.snapshot()).to.eql(shop.before);
    });

    it('moves nothing for a missing right, a guard or a refused image', async () => {
      const shop = await deployed();
      const { resourceVersion } = (await remote.api.get(shop.servicePath)).body.metadata;
      const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${shop.namespace}`;
      const { name, token } = await addUser(remote.sandbox, 'member', { cluster: CLUSTER });
      const rules = [
        { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'watch', 'create', 'patch'] },
      ];
      await remote.api.make(`${rbac}/roles`, { metadata: { name }, rules });
      const binding = { roleRef: { kind: 'Role', name }, subjects: [{ kind: 'User', name }] };
      await remote.api.make(`${rbac}/rolebindings`, { metadata: { name }, ...binding });
      const kubeconfig = kubeconfigWith(token);
      expect((await failureOf(open({ ...shop.options, kubeconfig }))).message).to.equal(
        `--intercept needs rights that you lack: delete deployments.apps in ${shop.namespace}`,
      );
      expect((await failureOf(open({ ...shop.options, dryRun: true }))).code).to.equal('GUARD_REFUSED');

      await remote.api.make(shop.core('resourcequotas'), {
        metadata: { name: 'full' },
        spec: { hard: { pods: 1 } },
      });
      expect((await failureOf(open(shop.options))).message).to.match(/relay cannot start.*exceeded quota/);
      expect((await remote.api.get(shop.servicePath)).body.metadata.resourceVersion).to.equal(
        resourceVersion,
      );
      await shop.untilNoRelay();
    });

    describe('when the laptop goes away', () =>
      sideBySide({
        'fails no write when the operator restarts, the link is cut, or the laptop stops or is killed':
          async () => {
            const shop = await deployed({ certificate: 'not mounted' });
            const link = await startLink();
            const writes = keepWriting(() => shop.decider(), 3);
            const laptop = await serve(...shop.flags, `--kubeconfig=${link.kubeconfig}`);
            await writes.until('local');

            shop.local.slowDown(50);
            await pause(120);
            shop.local.close();
            closeAfterTest(await startWebhook('restarted', remote.keys, shop.local.port));
            await writes.until('restarted');
            for (const setAway of [
              link.setCut,
              (is: boolean) => laptop.child.kill(is ? 'SIGSTOP' : 'SIGCONT'),
            ]) {
              setAway(true);
              await writes.until('deployed');
              setAway(false);
              await writes.until('restarted');
            }
            await laptop.stop('SIGKILL');
            await writes.until('deployed');

            const next = await serve(...shop.flags);
            await writes.until('restarted');
            await next.stop();
            await writes.until('deployed');
            expect(await writes.stop()).to.eql(['deployed', 'local', 'restarted']);
          },

        'keeps the cluster working while the laptop sleeps and a Pod is evicted, and names it to a colleague':
          async () => {
            const shop = await deployed();
            const laptop = await serve(...shop.flags);
            expect(await shop.decider()).to.equal('local');
            const refusal = await failureOf(open(shop.options));
            expect(refusal.code).to.equal('PLACE_TAKEN');
            expect(refusal.message).to.match(
              new RegExp(`^${userInfo().username}@.*pid ${laptop.child.pid}. intercepts`),
            );

            laptop.child.kill('SIGSTOP');
            expect(await shop.decider()).to.equal('deployed');
            const names: string[] = (await remote.api.get(shop.relayPods)).body.items.map(
              ({ metadata }: any) => metadata.name,
            );
            const evict = (name: string) =>
              remote.api.create(shop.core(`pods/${name}/eviction`), {
                apiVersion: 'policy/v1',
                kind: 'Eviction',
                metadata: { name },
              });
            const writes = keepWriting(() => shop.decider(), 3);
            for (const name of names) {
              await eventually(async () => (await evict(name)).status === 201);
              await remote.api.until(shop.relayPods, ({ items }) =>
                items.every((pod: any) => pod.metadata.name !== name && isReady(pod)),
              );
            }
            expect(await writes.stop()).to.eql(['deployed']);

            laptop.child.kill('SIGCONT');
            await eventually(async () => (await shop.decider()) === 'local');
            expect((await laptop.stop()).status).to.equal(0);
            expect(await shop.snapshot()).to.eql(shop.before);
          },

        'lets a colleague take over from a laptop that has long been silent, and tells it when it wakes':
          async () => {
            const shop = await deployed();
            const sleeper = await serve(...shop.flags);
            sleeper.child.kill('SIGSTOP');
            const stoppedAt = performance.now();
            const { port: webhookPort } = closeAfterTest(await startWebhook('colleague', remote.keys));
            const tryTakingOver = async () => (
              await pause(1000),
              open({ ...shop.options, webhookPort }).catch((error: unknown) => {
                if (!hasCode(error, 'PLACE_TAKEN')) throw error;
              })
            );
            const { proxy, lines } = (await poll(tryTakingOver, { pauseMs: 0 }))!;
            expect(performance.now() - stoppedAt).to.be.above(15_000);
            expect(lines.join()).to.include(`pid ${sleeper.child.pid}), whose run has left its relay behind`);
            expect(await shop.decider()).to.equal('colleague');

            sleeper.child.kill('SIGCONT');
            await sleeper.waitFor(/no longer intercepting .*took over/);
            await sleeper.stop();
            expect(await shop.decider()).to.equal('colleague');
            await proxy.close();
            expect(await shop.snapshot()).to.eql(shop.before);
          },

        'is repaired after SIGKILL by the next run, with or without the flag': async () => {
          const shop = await deployed();
          await (await serve(...shop.flags)).stop('SIGKILL');
          await eventually(async () => (await shop.decider()) === 'deployed');
          const second = await serve(...shop.flags);
          expect(second.seen.stderr).to.include('has left its relay behind');
          expect(await shop.decider()).to.equal('local');
          await second.stop('SIGKILL');

          const { lines } = await open({ ...shop.options, intercept: false });
          expect(lines.join()).to.include('ended the interception');
          expect(await shop.snapshot()).to.eql(shop.before);
          expect(await shop.decider()).to.equal('deployed');
          await shop.untilNoRelay();
        },
      }));
  });

  it('names an image that cannot be pulled, and leaves nothing', async () => {
    // With no controllers, the test can say what a kubelet would.
    const { namespace, deployment, core } = await newDeployment();
    const selector = { app: 'operator' };
    const service = await mustCreate(core('services'), {
      metadata: { name: 'webhook' },
      spec: { selector, ports: [{ port: 443 }] },
    });
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const failing = failureOf(open({ kubeconfig, deployment, relayImage: 'own.example/node:22' }));
    const relays = async () =>
      (await east.get(`/apis/apps/v1/namespaces/${namespace}/deployments?labelSelector=kdevproxy/relay`)).body
        .items;
    await eventually(async () => (await relays()).length > 0);
    const [{ spec }] = await relays();
    const { metadata, spec: podSpec } = spec.template;
    await mustCreate(core('pods'), {
      metadata: { ...metadata, name: 'relay' },
      spec: { ...podSpec, serviceAccountName: 'operator' },
    });
    const waiting = { reason: 'ErrImagePull', message: 'not found' };
    const container = { name: 'relay', image: podSpec.containers[0].image, state: { waiting } };
    await east.patch(core('pods/relay/status'), { status: { containerStatuses: [container] } });
    await eventually(async () => (await relays()).length === 0);
    await east.delete(core('pods/relay'));
    const { message, hint } = await failing;
    expect(`${message} ${hint}`).to.match(
      /cannot pull own.example.node:22 .ErrImagePull: not found.*--relay-image/,
    );
    expect((await east.get(core('services/webhook'))).body).to.eql(service);
  });

  describe('with --webhooks', () => {
    const registered = `${ADMISSION}/mutatingwebhookconfigurations?labelSelector=kdevproxy/relay`;
    const service = { namespace: 'system', name: 'webhook-service', path: '/mutate' };
    const webhooksFile = () =>
      join(
        tempFolder({ 'hooks.json': JSON.stringify(webhookConfiguration('marks', { service })) }),
        'hooks.json',
      );

    async function localWebhook(log: string, port: number) {
      const folder = /webhook certificates are in (\S+),/.exec(log)![1]!;
      const [cert = '', key = ''] = ['tls.crt', 'tls.key'].map((name) =>
        readFileSync(join(folder, name), 'utf8'),
      );
      return closeAfterTest(await startWebhook('local', { cert, key }, port));
    }

    it('registers them for one namespace, so that they are passed over when the laptop has gone', async () => {
      const [mine, theirs] = [await remote.newNamespace(), await remote.newNamespace()];
      const [webhooks, webhookPort] = [webhooksFile(), await sparePort()];
      const laptop = await serve(
        '--webhooks',
        webhooks,
        '-n',
        mine.namespace,
        `--webhook-port=${webhookPort}`,
      );
      const first = await localWebhook(laptop.seen.stderr, webhookPort);
      await eventually(async () => (await mine.decider()) === 'local');
      expect(await theirs.decider()).to.equal('nobody');
      const [{ metadata }] = (await remote.api.get(registered)).body.items;
      expect(metadata.name).to.match(new RegExp(`^kdevproxy-${userInfo().username}-marks-`));
      const options = { webhooks, webhookPort, writeNamespace: mine.namespace };
      expect((await failureOf(open(options))).message).to.include(
        `pid ${laptop.child.pid}) intercepts the webhooks`,
      );

      await laptop.stop('SIGKILL');
      first.close();
      expect(await mine.decider()).to.equal('nobody');

      const { proxy, lines } = await open(options);
      await localWebhook(lines.join('\n'), webhookPort);
      await eventually(async () => (await mine.decider()) === 'local');
      expect(lines.join()).to.include(`webhook /mutate create secrets ${mine.namespace}/probe`);
      expect((await remote.api.get(registered)).body.items).to.have.length(1);
      await proxy.close();
      expect((await remote.api.get(registered)).body.items).to.eql([]);
      await mine.untilNoRelay();
    });

    it('says when someone deletes them, and registers them again at the next start', async () => {
      const { namespace } = await remote.newNamespace();
      const log = keptLog();
      const options = {
        kubeconfig: remote.sandbox.kubeconfigPath,
        webhooks: webhooksFile(),
        namespace,
        intercept: true,
      };
      const operator = closeAfterTest(
        await startOperator(['sleep', '600'], { ...options, logger: log.logger }),
      );
      const [{ metadata }] = (await remote.api.get(registered)).body.items;
      await remote.api.delete(`${ADMISSION}/mutatingwebhookconfigurations/${metadata.name}`);
      await eventually(() => log.warnings.length > 0);
      await operator.restart();
      expect((await remote.api.get(registered)).body.items).to.have.length(1);
      await operator.close();
      expect(log.warnings).to.have.length(1);
      expect(log.warnings[0]).to.include(`something has deleted the webhook configuration ${metadata.name}`);
    });

    it('lets one of two runs that start together register, and names it to the other', async () => {
      const mine = await remote.newNamespace();
      const options = { webhooks: webhooksFile(), webhookPort: await sparePort(), namespace: mine.namespace };
      const runs = await Promise.allSettled([open(options), open(options)]);
      const outcomes = runs.map((run) => (run.status === 'fulfilled' ? 'registered' : run.reason.code));
      expect(outcomes).to.have.members(['registered', 'PLACE_TAKEN']);
      expect((await remote.api.get(registered)).body.items).to.have.length(1);
      for (const run of runs) if (run.status === 'fulfilled') await run.value.proxy.close();
      await mine.untilNoRelay();
      await remote.api.until(mine.core('secrets'), ({ items }) => items.length === 0);
    });

    it('names a colleague whose relay is in another namespace, and clears up after them', async () => {
      const [first, shared] = [await remote.newNamespace(), await remote.newNamespace()];
      const webhooks = webhooksFile();
      const fence = [first, shared].map(({ namespace }) => `--write-namespace=${namespace}`);
      const laptop = await serve('--webhooks', webhooks, ...fence);
      const options = { webhooks, namespace: shared.namespace };
      expect((await failureOf(open(options))).message).to.include(
        `pid ${laptop.child.pid}) intercepts the webhooks in ${shared.namespace} already`,
      );

      await laptop.stop('SIGKILL');
      await open(options);
      const { items } = (await remote.api.get(registered)).body;
      expect(items.map((each: any) => each.webhooks[0].clientConfig.service.namespace)).to.eql([
        shared.namespace,
      ]);
      await first.untilNoRelay();
    });

    it('needs a namespace, and something to intercept', async () => {
      expect((await failureOf(open({ webhooks: webhooksFile() }))).hint).to.include('-n NAMESPACE');
      expect((await failureOf(open({}))).message).to.equal('--intercept needs --deployment or --webhooks');
    });
  });
});
