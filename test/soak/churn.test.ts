import { EventEmitter, once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { expect } from 'chai';
import { afterTest, tempFolder } from '../support/cleanup.js';
import { listenForTest, steeredPlugin } from '../support/far-end.js';
import { createGreeting, installGreetings, OPERATOR } from '../support/operator.js';
import { run } from '../support/processes.js';
import { clientOf, configMap, configMaps } from '../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';
import { IS_FULL, LIMIT_MS, report, startProbed } from './support.js';

const RESTARTS = IS_FULL ? 200 : 9;
const WRITE_INTERVAL_MS = 20;

/** A TCP hop before the front, whose connections can be reset. */
async function startHop(origin: string) {
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    const far = connect(Number(new URL(origin).port), '127.0.0.1');
    sockets.add(near.on('close', () => sockets.delete(near)));
    for (const socket of [near, far])
      socket.on('error', () => {}).on('close', () => [near, far].forEach((each) => each.destroy()));
    near.pipe(far).pipe(near);
  });
  return {
    origin: `https://127.0.0.1:${await listenForTest(server)}`,
    reset: () => sockets.forEach((socket) => socket.resetAndDestroy()),
  };
}

const versionsOf = (objects: readonly any[]) =>
  objects
    .map(({ metadata }) => `${metadata.name}@${metadata.resourceVersion}`)
    .toSorted()
    .join();

async function startInformer(kubeconfigPath: string, namespace: string) {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfigPath);
  const informer = makeInformer(config, configMaps(namespace), () =>
    config.makeApiClient(CoreV1Api).listNamespacedConfigMap({ namespace }),
  );
  const changes = new EventEmitter();
  let isStopped = false;
  informer.on('change', () => changes.emit('change'));
  informer.on('error', () => void setTimeout(50).then(() => (isStopped ? undefined : informer.start())));
  const stop = () => ((isStopped = true), informer.stop());
  afterTest(stop);
  await informer.start();
  async function untilEqualTo(objects: object[]) {
    const signal = AbortSignal.timeout(60_000);
    while (versionsOf(informer.list()) !== versionsOf(objects)) await once(changes, 'change', { signal });
  }
  return { untilEqualTo, stop };
}

/** Each write has its own user agent, by which the audit log shows how often it arrived. */
function startWriting(kubeconfigPath: string, namespace: string) {
  const api = clientOf(kubeconfigPath);
  const statuses = new Map<string, number>();
  const stopping = new AbortController();
  afterTest(() => stopping.abort());
  async function write() {
    while (!stopping.signal.aborted) {
      const [index, agent] = [statuses.size, `${namespace}-${statuses.size}`];
      const name = `map-${index % 23}`;
      const headers = { 'user-agent': agent, 'content-type': 'application/apply-patch+yaml' };
      const path = `${configMaps(namespace)}/${name}`;
      const sending =
        index % 5 === 4
          ? api.send('DELETE', path, undefined, headers)
          : api.send('PATCH', `${path}?fieldManager=soak`, configMap(name, { agent }), headers);
      statuses.set(
        agent,
        await sending.then(
          ({ status }) => status,
          () => 0,
        ),
      );
      await setTimeout(WRITE_INTERVAL_MS);
    }
    return statuses;
  }
  const done = write();
  return () => (stopping.abort(), done);
}

const childrenOf = async (pid: number) =>
  (await run('pgrep', ['-P', String(pid)])).stdout.trim().split('\n').length;

describe('soak', function () {
  this.timeout(LIMIT_MS);

  it(`${RESTARTS} restarts, with resets, expired tokens and a restarting front`, async () => {
    const [sandbox, namespace] = [await sharedSandbox(), await newNamespace()];
    await installGreetings('c-m-east');
    await createGreeting('c-m-east', namespace, 'soak');
    let token = sandbox.mintToken();
    const [hop, plugin] = [await startHop(sandbox.origin), steeredPlugin({ token })];
    const kubeconfig = sandbox.kubeconfigWith({
      cluster: { server: `${hop.origin}/k8s/clusters/c-m-east` },
      user: plugin.user,
    });
    const [saved, local] = [join(tempFolder({ saved: '' }), 'saved'), join(tempFolder(), 'kubeconfig')];
    const proxy = startProbed([
      'run',
      '--kubeconfig',
      kubeconfig,
      '-n',
      namespace,
      '--write-kubeconfig',
      local,
      '--debounce=20',
      '--watch',
      saved,
      OPERATOR,
    ]);
    const reconciled = new RegExp(`^reconciled ${namespace}/soak$`, 'mg');
    const untilReconciled = (count: number) => proxy.waitFor(new RegExp(reconciled.source, 'm'), count);
    await untilReconciled(1);
    const [before, children] = [await proxy.usage(), await childrenOf(proxy.child.pid!)];

    const informer = await startInformer(local, namespace);
    const stopWriting = startWriting(local, namespace);
    function expireToken() {
      const expired = token;
      plugin.set('status', { token: (token = sandbox.mintToken()) });
      sandbox.expireToken(expired);
    }
    const faults = [hop.reset, expireToken, sandbox.restartFront];
    for (let restart = 0; restart < RESTARTS; restart++) {
      const count = proxy.seen.output.match(reconciled)!.length;
      appendFileSync(saved, '.');
      await Promise.resolve(faults[restart % faults.length]!());
      await untilReconciled(count + 1);
    }
    const statuses = await stopWriting();

    await informer.untilEqualTo((await direct('c-m-east').get(configMaps(namespace))).body.items);
    const arrived = sandbox
      .auditEvents('c-m-east')
      .filter(({ stage, userAgent }) => stage === 'RequestReceived' && statuses.has(userAgent))
      .map(({ userAgent }) => userAgent);
    const succeeded = [...statuses]
      .filter(([, status]) => status >= 200 && status < 300)
      .map(([agent]) => agent);
    expect(arrived).to.have.length(new Set(arrived).size).and.include.members(succeeded);
    expect(succeeded.length).to.be.above(statuses.size / 2);
    expect([...statuses.values()], 'an expiry that the caller saw').not.to.include(403);

    await informer.stop();
    hop.reset();
    const after = await proxy.usageWithAtMost(before.files);
    expect(await childrenOf(proxy.child.pid!)).to.equal(children);
    expect(after.heldMb - before.heldMb).to.be.below(8);
    report(
      `${statuses.size} writes, ${arrived.length} arrived; held ${before.heldMb.toFixed(1)} MB, then ${after.heldMb.toFixed(1)} MB; open files ${before.files}, then ${after.files}`,
    );
  });
});
