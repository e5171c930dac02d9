import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import type { Proxy } from '../../src/index.js';
import { parseRequestInfo } from '../../src/kube/request-info.js';
import { observe } from '../../src/observe/calls/observation.js';
import { tempFolder } from '../support/cleanup.js';
import { keptLog } from '../support/log.js';
import { run } from '../support/processes.js';
import { needProgram } from '../support/programs.js';
import { configMaps, sandboxProxy, scripted } from '../support/proxied.js';
import { newNamespace, sharedSandbox } from '../support/sandbox.js';
import { followPage, PATCH_FOR_PROTOBUF } from './support.js';

const CANARY = 'canary-bird-song';

/** As it is, in hex, and in base64 from each of the three places where it can start. */
const encodings = (secret: string) => [
  secret,
  Buffer.from(secret).toString('hex'),
  ...[0, 1, 2].map((skipped) => btoa(secret.slice(skipped)).slice(0, -4)),
];

/** Turns on everything that shows calls. */
function everyOutlet() {
  const record = join(tempFolder(), 'calls.jsonl');
  const { logger, everything } = keptLog({ debug: true });
  async function shownBy(proxy: Proxy): Promise<string> {
    const page = await followPage(proxy.inspectorUrl!);
    await page.until(() => page.updates.length > 0);
    for (const { call, hasDiff } of page.entries()) if (hasDiff) await page.diffOf(call);
    await proxy.close();
    return [...everything, readFileSync(record, 'utf8'), JSON.stringify([proxy.calls(), page.updates])].join(
      '\n',
    );
  }
  return { options: { logger, record, inspect: true }, shownBy };
}

function expectNone(shown: string, ...secrets: string[]): void {
  const leaks = shown
    .split('\n')
    .filter((line) => secrets.flatMap(encodings).some((form) => line.includes(form)));
  expect(leaks.map((line) => line.slice(0, 500))).to.deep.equal([]);
}

describe('secrets', () => {
  it('stay out of the log, the record, calls() and the page, whatever a client does with them', async function () {
    const program = needProgram(this, 'kubectl');
    const namespace = await newNamespace();
    const { options, shownBy } = everyOutlet();
    const { proxy, api } = await sandboxProxy(options);
    const kubectl = (args: string, input?: object) =>
      run(program, ['-n', namespace, `--cache-dir=${tempFolder()}`, ...args.split(' ')], {
        env: proxy.env,
        input: JSON.stringify(input) ?? '',
      });
    const core = `/api/v1/namespaces/${namespace}`;
    const secret = (name: string, fields: object) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name },
      ...fields,
    });

    await kubectl(`create secret generic typed --from-literal=a=${CANARY}`);
    await kubectl('apply --validate=false -f -', secret('applied', { stringData: { a: CANARY } }));
    await api.send(
      'PATCH',
      `${core}/secrets/applied?fieldManager=me&force=true`,
      secret('applied', { data: { b: btoa(CANARY) } }),
      { 'content-type': 'application/apply-patch+yaml' },
    );
    const jsonPatch = (op: string, value: unknown) =>
      api.send('PATCH', `${core}/secrets/typed`, [{ op, path: '/data/a', value }], {
        'content-type': 'application/json-patch+json',
      });
    await jsonPatch('replace', btoa(`${CANARY}!`));
    await jsonPatch('test', CANARY);
    await jsonPatch('replace', { [CANARY]: CANARY });
    await api.patch(`${core}/secrets/applied`, { data: { a: `${CANARY} is no base64` } });
    await api.patch(`${core}/secrets/applied`, { metadata: { annotations: { copy: CANARY } } });
    await api.create(
      `${core}/secrets`,
      secret('invalid', {
        type: 'kubernetes.io/dockerconfigjson',
        stringData: { '.dockerconfigjson': CANARY },
      }),
    );
    for (let count = 0; count < 50; count++)
      await api.send(
        'PATCH',
        `${core}/secrets/typed`,
        { stringData: { a: `${CANARY}${count}` } },
        PATCH_FOR_PROTOBUF,
      );
    await api.get(`${core}/secrets`);

    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': CANARY };
    await api.create(configMaps(namespace), {
      metadata: { name: 'plain', annotations },
      data: { visible: 'in-the-open' },
    });
    await api.patch(`${configMaps(namespace)}/plain`, { data: { visible: 5 } });

    await api.create(`${core}/serviceaccounts`, { metadata: { name: 'robot' } });
    const { token } = (await api.create(`${core}/serviceaccounts/robot/token`, { spec: {} })).body.status;
    for (const reviewed of [token, CANARY])
      await api.create('/apis/authentication.k8s.io/v1/tokenreviews', { spec: { token: reviewed } });

    await api.create(`${core}/pods`, {
      metadata: { name: 'web' },
      spec: { containers: [{ name: 'web', image: 'web' }] },
    });
    await kubectl(`exec web -- echo ${CANARY}`);
    await api.get(`${core}/pods/web/proxy/login/${CANARY}?container=${CANARY}`);
    await api.get(`/version?access_token=${CANARY}`, { cookie: CANARY });

    const localToken = JSON.parse(readFileSync(proxy.kubeconfigPath, 'utf8')).users[0].user.token;
    const shown = await shownBy(proxy);
    expectNone(shown, CANARY, token, localToken, (await sharedSandbox()).token);
    for (const harmless of [
      'in-the-open',
      'keep changing: data.a',
      `serviceaccounts/token ${namespace}/robot 201`,
      'pods/exec',
      'tokenreviews',
    ])
      expect(shown).to.include(harmless);
    expect(
      proxy.calls(({ resource, status }) => resource === 'secrets' && status >= 400 && status !== 404),
    ).to.have.length(4);
  });

  it('stay out when a server or a webhook quotes them', async () => {
    const { options, shownBy } = everyOutlet();
    const { proxy, send } = await scripted(async (request, response) => {
      const body = Buffer.concat(await request.toArray()).toString();
      const message = `denied ${request.url} for ${request.headers.authorization}: ${body} ${body && btoa(body)}`;
      response
        .writeHead(400)
        .end(request.url!.includes('html') ? message : JSON.stringify({ kind: 'Status', message }));
    }, options);
    const body = JSON.stringify({ stringData: { a: CANARY } });
    for (const path of [
      '/api/v1/namespaces/a/secrets',
      '/api/v1/namespaces/a/%73ecrets',
      '/api/v1/namespaces/a//secrets',
      '/api/v1/namespaces/a/configmaps',
      '/api/v1/namespaces/a/pods/html',
      '/apis/authentication.k8s.io/v1/tokenreviews',
      '/v1/secrets',
      `/api/v1/namespaces/a/pods/b/exec?command=${CANARY}`,
      `/api/v1/namespaces/a/pods/b/exec%3Fcommand=${CANARY}`,
      `/k8s/clusters/c-x/api/v1/namespaces/a/pods/b/exec?command=${CANARY}`,
    ])
      await send(path, { method: 'POST' }, body);
    await send(`/api/v1/pods?token=${CANARY}`);
    const shown = await shownBy(proxy);
    expect(proxy.calls({ status: 400 })).to.have.length(11);
    expectNone(shown, CANARY, 'upstream-secret');
  });

  it('stay out for any query of an exec, and any words of a failure about a Secret', () => {
    const property = fc.property(
      fc.string(),
      fc.string(),
      fc.integer({ min: 400, max: 599 }),
      (before, after, status) => {
        const text = `${before}${CANARY}${after}`;
        const bytes = Buffer.from(JSON.stringify({ kind: 'Status', message: text, reason: text }));
        for (const target of [`/api/v1/namespaces/a/pods/b/exec?${text}`, '/api/v1/namespaces/a/secrets/b']) {
          const request = { method: 'PUT', target, headers: [], info: parseRequestInfo('PUT', target) };
          const exchange = {
            context: 'a',
            request,
            response: { status, headers: [] },
            bytes,
            startedAt: 0,
            durationMs: 1,
          };
          expectNone(JSON.stringify(observe(exchange as any, 1, false)), CANARY);
        }
      },
    );
    fc.assert(property, { seed: 7, numRuns: 300 });
  });
});
