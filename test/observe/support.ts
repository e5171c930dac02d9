import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { PROTOBUF } from '../../src/kube/protobuf.js';
import { eventually } from '../features/cache/support.js';
import { afterTest } from '../support/cleanup.js';
import { direct, jsonClient, newNamespace, sharedSandbox, until as untilStored } from '../support/sandbox.js';

/** A merge patch whose answer comes as Go operators ask for it. */
export const PATCH_FOR_PROTOBUF = { 'content-type': 'application/merge-patch+json', accept: PROTOBUF };

/** Reads the live page's events as the page does. */
export async function followPage(inspectorUrl: string) {
  const request = get(inspectorUrl.replace('/?', '/events?'), { agent: false }).on('error', () => {});
  afterTest(() => request.destroy());
  const [response] = await once(request, 'response');
  const lines = createInterface(response)[Symbol.asyncIterator]();
  const updates: any[] = [];
  const entries = () => updates.flatMap((update) => update.entries);

  /** Reads on until `find` gives something. */
  async function until<T>(find: () => T | undefined | false): Promise<T> {
    for (;;) {
      const found = find();
      if (found) return found;
      const { value, done } = await lines.next();
      if (done) throw new Error(`the events ended without ${String(find)}`);
      if (value.startsWith('data: ')) updates.push(JSON.parse(value.slice('data: '.length)));
    }
  }
  const diffOf = async ({ id }: { id: number }) =>
    (await until(() => entries().find(({ callId }) => callId === id))).diff;
  const latest = (part: string) => updates.findLast((update) => update[part])?.[part];
  return { updates, entries, until, diffOf, latest };
}

/** The kubeconfig of a developer who may do nothing but these verbs on one resource, and what `rules` add. */
export async function kubeconfigFor(
  group: string,
  resource: string,
  verbs: string[],
  ...rules: object[]
): Promise<string> {
  const east = direct('c-m-east');
  const name = await newNamespace();
  const [accounts, rbac] = [
    `/api/v1/namespaces/${name}/serviceaccounts`,
    '/apis/rbac.authorization.k8s.io/v1',
  ];
  const metadata = { name };
  await east.create(accounts, { metadata });
  await east.create(`${rbac}/clusterroles`, {
    metadata,
    rules: [{ apiGroups: [group], resources: [resource], verbs }, ...rules],
  });
  await east.create(`${rbac}/clusterrolebindings`, {
    metadata,
    roleRef: { kind: 'ClusterRole', name },
    subjects: [{ kind: 'ServiceAccount', name, namespace: name }],
  });
  const { token } = (await east.create(`${accounts}/${name}/token`, { spec: {} })).body.status;
  const { apiServer, kubeconfigWith } = await sharedSandbox();
  const { url, ca } = apiServer('c-m-east');
  const spec = { resourceAttributes: { group, resource, verb: verbs[0] } };
  const review = () =>
    jsonClient({ url, ca, token }).create('/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', { spec });
  await eventually('the role applies', async () => (await review()).body.status?.allowed);
  return kubeconfigWith({
    cluster: { server: url, 'certificate-authority-data': btoa(ca) },
    user: { token },
  });
}

/** Installs a kind in a group of its own, and gives the start of an object named `one`. */
export async function installKind(
  kind: string,
  namespace: string,
  group = `g${randomBytes(4).toString('hex')}.test`,
) {
  const plural = `${kind.toLowerCase()}s`;
  const properties = {
    count: { type: 'integer' },
    region: { type: 'string', pattern: '^[a-z]{3,8}$' },
    source: { type: 'string', pattern: '^db://[a-z]+:[a-z]+@db/?id=[0-9]{2}$' },
  };
  const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object', properties } } };
  const crds = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }];
  const name = `${plural}.${group}`;
  await direct('c-m-east').create(crds, {
    metadata: { name },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  });
  afterTest(() => direct('c-m-east').delete(`${crds}/${name}`));
  await untilStored('c-m-east', `${crds}/${name}`, ({ status }) =>
    status.conditions?.some((each) => each.type === 'Established' && each.status === 'True'),
  );
  return {
    collection: `/apis/${group}/v1/namespaces/${namespace}/${plural}`,
    object: { apiVersion: `${group}/v1`, kind, metadata: { name: 'one' } },
  };
}
