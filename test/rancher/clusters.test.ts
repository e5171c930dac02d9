import { expect } from 'chai';
import * as fc from 'fast-check';
import { clusterPath, isClusterId, rancherRootOf } from '../../src/cluster/rancher/cluster-id.js';
import { listRancherClusters, type Rancher } from '../../src/cluster/rancher/clusters.js';
import { clusterFinder } from '../../src/cluster/rancher/find-cluster.js';
import { KubeClient } from '../../src/kube/client.js';
import type { Backend } from '../../src/sandbox/front/model.js';
import { failureOf } from '../support/far-end.js';
import { jsonClient, sharedSandbox } from '../support/sandbox.js';

const SEEDED = { seed: 20_260_105, numRuns: 1000 };

const rancherAt = (basePath: string, client: KubeClient): Rancher => ({
  client,
  remote: { basePath, login: { tokenFile: 'token' }, source: { overrides: {} } } as Rancher['remote'],
});

const findRancherCluster = (rancher: Rancher, nameOrId: string) => clusterFinder(rancher)(nameOrId);

function listerAt(backend: Backend, basePath = '') {
  const client = new KubeClient(async ({ method, target }) => {
    const answer = await jsonClient(backend).open(method, target);
    return { status: answer.statusCode!, headers: answer.rawHeaders, body: answer };
  });
  return rancherAt(basePath, client);
}

async function sandboxLister(token?: string, basePath?: string) {
  const sandbox = await sharedSandbox();
  return listerAt({ url: sandbox.origin, ca: sandbox.ca, token: token ?? sandbox.token }, basePath);
}

/** A far end for answers that the sandbox does not give. */
function scripted(answerTo: (count: number) => unknown, status = 200, headers: string[] = []) {
  const targets: string[] = [];
  const client = new KubeClient(async ({ target }) => {
    const answer = answerTo(targets.push(target));
    return {
      status,
      headers,
      body: Buffer.from(typeof answer === 'string' ? answer : JSON.stringify(answer)),
    };
  });
  const rancher = rancherAt('/rancher', client);
  return { targets, rancher, list: () => listRancherClusters(rancher) };
}

describe('rancherRootOf', () => {
  for (const [basePath, root, id] of [
    ['', '', undefined],
    ['/', '', undefined],
    ['/k8s/clusters/c-m-abc', '', 'c-m-abc'],
    ['/k8s/clusters/local/', '', 'local'],
    ['/tools/rancher/k8s/clusters/c-x', '/tools/rancher', 'c-x'],
    ['/k8s/proxy/c-m-abc', '', 'c-m-abc'],
    ['/rancher//k8s//%70roxy/%6Cocal//', '/rancher', 'local'],
    ['/k8s/clusters/local/k8s/clusters/c-x', '/k8s/clusters/local', 'c-x'],
    ['/tools/rancher/', '/tools/rancher', undefined],
    ['/clusters/root:org', '/clusters/root:org', undefined],
    ['/myk8s/clusters/a', '/myk8s/clusters/a', undefined],
  ] as const) {
    it(`splits "${basePath}"`, () => expect(rancherRootOf(basePath)).to.deep.equal({ root, id }));
  }

  it('undoes clusterPath under any root', () => {
    const segment = fc.oneof(fc.webSegment(), fc.constantFrom('k8s', 'clusters')).filter(isClusterId);
    const property = fc.property(fc.array(segment), segment, (segments, id) => {
      const root = segments.map((each) => `/${each}`).join('');
      expect(rancherRootOf(root + clusterPath(id))).to.deep.equal({ root, id });
    });
    fc.assert(property, SEEDED);
  });
});

describe('isClusterId', () => {
  it('accepts only what stays one unchanged segment of a URL', () => {
    const pieces = fc.constantFrom(
      '.',
      '..',
      '/',
      '\\',
      '%2e',
      '%2f',
      '?',
      '#',
      ';',
      ' ',
      '\n',
      'é',
      'c-m-',
      'a',
    );
    const property = fc.property(fc.oneof(fc.string({ unit: pieces, maxLength: 3 }), fc.string()), (id) => {
      if (!isClusterId(id)) return;
      const { pathname } = new URL(`https://rancher.example${clusterPath(id)}/api`);
      expect(decodeURIComponent(pathname).split('/')).to.deep.equal(['', 'k8s', 'clusters', id, 'api']);
    });
    fc.assert(property, SEEDED);
  });
});

describe('listRancherClusters', () => {
  it('follows the pages', async () => {
    const sandbox = await sharedSandbox();
    sandbox.setPageSize(1);
    sandbox.changeCluster('c-m-west', { name: 'West Coast', state: 'not-provisioned' });
    expect(await listRancherClusters(await sandboxLister())).to.deep.equal([
      { id: 'local', name: 'local', state: 'active', internal: true },
      { id: 'c-m-east', name: 'c-m-east', state: 'active', internal: false },
      { id: 'c-m-west', name: 'West Coast', state: 'provisioning', internal: false },
    ]);
  });

  it('takes no host or path from the next link', async () => {
    const next = 'https://elsewhere.example/rancher/v3/../k8s/clusters/local/api?marker=b%2F1#part';
    const { list, targets } = scripted((count) =>
      count === 1 ? { data: [{ id: 'a' }], pagination: { next } } : { data: [{ id: 'b', name: null }] },
    );
    expect((await list()).map(({ name }) => name)).to.deep.equal(['a', 'b']);
    expect(targets).to.deep.equal(['/v3/clusters', '/v3/clusters?marker=b%2F1']);
  });

  it('gives up on pages that repeat or never end', async () => {
    const repeating = scripted(() => ({ data: [], pagination: { next: '?marker=same' } }));
    const endless = scripted((count) => ({ data: [], pagination: { next: `?marker=${count}` } }));
    for (const { list } of [repeating, endless])
      expect((await failureOf(list())).message).to.include('repeat');
    expect([repeating.targets.length, endless.targets.length]).to.deep.equal([2, 1000]);
  });

  it('says that a plain API server or a web page is not a Rancher', async () => {
    const plain = (await sharedSandbox()).apiServer('c-m-east');
    const lists = [listerAt(plain), listerAt({ ...plain, token: 'wrong' }), scripted(() => '<html>').rancher];
    for (const list of lists) {
      expect((await failureOf(listRancherClusters(list))).message).to.include('not a Rancher');
      expect((await failureOf(findRancherCluster(list, 'c-m-east'))).message).to.include('not a Rancher');
    }
  });

  it('tells an expired token from a missing right and an outage', async () => {
    const expired = await failureOf(listRancherClusters(await sandboxLister('kubeconfig-old:secret')));
    expect(expired).to.include({ code: 'LOGIN_FAILED', status: 401 });
    expect(expired.message).to.include('expired');
    const anonymous = await failureOf(scripted(() => '', 403, ['X-API-Cattle-Auth', 'false']).list());
    expect(anonymous.code).to.equal('LOGIN_FAILED');
    const denied = await failureOf(scripted(() => '', 403, ['X-API-Cattle-Auth', 'true']).list());
    expect(denied.message).to.include('may not list');
    const outage = await failureOf(scripted(() => 'Bad Gateway', 502).list());
    expect(outage.message).to.equal('GET /rancher/v3/clusters failed with status 502: Bad Gateway');
  });
});

describe('findRancherCluster', () => {
  it('finds a name, and lets an id win over a name', async () => {
    const sandbox = await sharedSandbox();
    sandbox.changeCluster('c-m-east', { name: 'c-m-west' });
    sandbox.changeCluster('c-m-west', { name: 'Zürich 2' });
    expect(await findRancherCluster(await sandboxLister(), 'Zürich 2')).to.equal('c-m-west');
    expect(await findRancherCluster(await sandboxLister(), 'c-m-west')).to.equal('c-m-west');
  });

  it('lists the candidates for an ambiguous name', async () => {
    const sandbox = await sharedSandbox();
    for (const id of ['c-m-east', 'c-m-west']) sandbox.changeCluster(id, { name: 'prod' });
    const error = await failureOf(findRancherCluster(await sandboxLister(), 'prod'));
    expect(error.code).to.equal('INVALID_OPTION');
    expect(error.message).to.include('c-m-east (active), c-m-west (active)');
  });

  it('suggests the nearest name first', async () => {
    (await sharedSandbox()).changeCluster('c-m-west', { name: 'staging' });
    const error = await failureOf(findRancherCluster(await sandboxLister(), 'Stagin'));
    expect(error.code).to.equal('INVALID_OPTION');
    expect(error.hint).to.include('The nearest: staging (c-m-west), ');
  });

  it('takes an id from a token that cannot list, if it is one path segment', async () => {
    const list = await sandboxLister((await sharedSandbox()).mintToken('c-m-west'));
    expect(await findRancherCluster(list, 'c-m-west')).to.equal('c-m-west');
    for (const bad of ['..', 'c-m-west/../local', '%6cocal', '', 'West Coast']) {
      expect((await failureOf(findRancherCluster(list, bad))).message).to.include('cannot list');
    }
  });

  it('says that a scoped token cannot look a name up, and suggests its id', async () => {
    const rancher = await sandboxLister(
      (await sharedSandbox()).mintToken('c-m-west'),
      clusterPath('c-m-west'),
    );
    for (const wanted of ['staging', 'West Coast', 'c-m-east']) {
      const { message, hint } = await failureOf(findRancherCluster(rancher, wanted));
      expect(message).to.equal("cannot list Rancher's clusters: the token is scoped to the cluster c-m-west");
      expect(hint).to.include('--rancher-cluster c-m-west');
    }
  });

  it('names both causes where it cannot tell a scoped token from an expired one', async () => {
    const rancher = await sandboxLister((await sharedSandbox()).mintToken('c-m-west'));
    const { message, hint } = await failureOf(findRancherCluster(rancher, 'staging'));
    expect(message).to.include('has expired, or is scoped to one cluster');
    expect(hint).to.include("the cluster's id");
  });

  it('refuses an id from the server that would leave the prefix', async () => {
    const { rancher } = scripted(() => ({ data: [{ id: '../..', name: 'prod' }] }));
    expect((await failureOf(findRancherCluster(rancher, 'prod'))).message).to.include('not one path segment');
  });
});
