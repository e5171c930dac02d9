import { once } from 'node:events';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { PROTOBUF } from '../../src/kube/protobuf.js';
import { eventually } from '../features/cache/support.js';
import { endpointOf, sandboxProxy } from '../support/proxied.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';
import { followPage, kubeconfigFor } from './support.js';

const east = direct('c-m-east');
const APPLY = 'application/apply-patch+yaml';
const MERGE = 'application/merge-patch+json';

const web = (image: string) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'web', image }] } },
  },
});
const imageChange = (from: string, to: string) => [
  `spec.template.spec.containers[name=web].image "${from}" "${to}"`,
];

describe("a write's diff, while others write too", () => {
  async function setUp(verbs: string[], accept: string) {
    const namespace = await newNamespace();
    const path = `/apis/apps/v1/namespaces/${namespace}/deployments/web`;
    await east.send('PATCH', `${path}?fieldManager=me`, web('v1'), { 'content-type': APPLY });
    const { proxy } = await sandboxProxy({
      inspect: true,
      kubeconfig: await kubeconfigFor('apps', 'deployments', verbs),
    });
    const page = await followPage(proxy.inspectorUrl!);
    const { auditEvents } = await sharedSandbox();
    const looks = () =>
      auditEvents('c-m-east').filter(
        ({ stage, userAgent, requestURI }) =>
          stage === 'ResponseComplete' && userAgent === 'kdevproxy' && requestURI === path,
      ).length;

    /** `meanwhile` happens after the proxy has looked at the object, and before the server has the write. */
    async function write(body: object, meanwhile?: () => Promise<unknown>, type = APPLY, query = '') {
      const { url, ca, token } = endpointOf(proxy.kubeconfigPath);
      const headers = { authorization: `Bearer ${token}`, accept, 'content-type': type };
      const earlier = looks();
      const call = request(`${url}${path}?fieldManager=me${query}`, {
        method: 'PATCH',
        ca,
        headers,
        agent: false,
      });
      call.write(' ');
      if (meanwhile) await eventually('the proxy has looked', async () => looks() > earlier).then(meanwhile);
      const [answer] = await once(call.end(JSON.stringify(body)), 'response');
      expect(answer.statusCode, await text(answer)).to.equal(200);
      const diff = await page.diffOf(proxy.calls().at(-1)!);
      return diff.note ?? diff.changes.map(({ path: field, before, after }) => `${field} ${before} ${after}`);
    }
    let count = 0;
    const controller = () =>
      east.patch(`${path}/status?fieldManager=controller`, { status: { replicas: ++count } });
    const label = (team: string | null) => () =>
      east.patch(`${path}?fieldManager=colleague`, { metadata: { labels: { team } } });
    return {
      write,
      others: [controller, controller, label('a'), label('b'), label(null)],
      controller,
      label,
    };
  }

  for (const [who, verbs, accept] of [
    ['who may list', ['get', 'list', 'patch'], 'application/json'],
    ['who may not list, in protobuf', ['get', 'patch'], PROTOBUF],
  ] as const) {
    describe(`for a developer ${who}`, () => {
      it('is empty for an apply that changes nothing, whenever they wrote', async () => {
        const { write, others } = await setUp([...verbs], accept);
        for (const other of others) {
          await other();
          expect(await write(web('v1'))).to.deep.equal([]);
        }
        for (const other of others) expect(await write(web('v1'), other)).to.deep.equal([]);
      });

      it('has only its own change for an apply that does, the first one too', async () => {
        const { write, others } = await setUp([...verbs], accept);
        for (const [index, other] of others.entries())
          expect(await write(web(`v${index + 2}`), other)).to.deep.equal(
            imageChange(`v${index + 1}`, `v${index + 2}`),
          );
      });

      it("shows a patch that removes someone else's field, and a forced apply that takes one", async () => {
        const { write, controller, label } = await setUp([...verbs], accept);
        await label('a')();
        expect(await write({ metadata: { labels: null } }, controller, MERGE)).to.deep.equal([
          'metadata.labels.team "a" undefined',
        ]);
        await label('a')();
        const taking = { ...web('v1'), metadata: { name: 'web', labels: { team: 'mine' } } };
        expect(await write(taking, controller, APPLY, '&force=true')).to.deep.equal([
          'metadata.labels.team "a" "mine"',
        ]);
      });
    });
  }
});
