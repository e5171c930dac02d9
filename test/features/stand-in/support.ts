import { type ProxyOptions, startProxy } from '../../../src/index.js';
import { leasePath, microTime } from '../../../src/kube/lease.js';
import { closeAfterTest } from '../../support/cleanup.js';
import { eventually } from '../../support/far-end.js';
import { keptLog } from '../../support/log.js';
import { sandboxProxy } from '../../support/proxied.js';
import { newNamespace, sharedSandbox } from '../../support/sandbox.js';
import {
  accountUser,
  east,
  grant,
  isAllowed,
  mustCreate,
  newAccount,
  RBAC,
  role,
  type rule,
} from '../rbac/support.js';

export const POD = 'operator-5d4f8b7c9-x2x4z';
/** The deployed copy's name in an election. */
export const COPY = `${POD}_0b1f`;

interface Shape {
  /** Fields of the container `manager`. */
  container?: object;
  /** Fields of the Pod's spec. */
  pod?: object;
  replicas?: number;
  kind?: 'Deployment' | 'StatefulSet' | 'DaemonSet';
}

/** A Deployment `operator` in a new namespace. No controller runs, so a test adds its Pods and Leases. */
export async function newDeployment({ container, pod, replicas = 1, kind = 'Deployment' }: Shape = {}) {
  const namespace = await newNamespace();
  const core = (resource: string) => `/api/v1/namespaces/${namespace}/${resource}`;
  const deployments = `/apis/apps/v1/namespaces/${namespace}/${kind.toLowerCase()}s`;
  const labels = { app: 'operator' };
  const template = {
    metadata: { labels, annotations: { team: 'a "b"' } },
    spec: {
      serviceAccountName: 'operator',
      containers: [{ name: 'manager', image: 'operator', ...container }],
      ...pod,
    },
  };
  await mustCreate(core('serviceaccounts'), { metadata: { name: 'operator' } });
  await mustCreate(deployments, {
    metadata: { name: 'operator' },
    spec: { replicas, selector: { matchLabels: labels }, template },
  });
  const read = async (path: string) => (await east.get(path)).body;

  return {
    namespace,
    /** As `--deployment` takes it. */
    deployment: `${namespace}/operator`,
    path: `${deployments}/operator`,
    lock: leasePath(namespace, 'lock'),
    core,
    read,
    holder: async (name = 'lock') => (await read(leasePath(namespace, name))).spec?.holderIdentity,
    addPod: (name = POD, metadata = {}) =>
      mustCreate(core('pods'), { ...template, metadata: { ...template.metadata, name, ...metadata } }),
    addLease: (holderIdentity = COPY, spec = {}, metadata = {}) =>
      mustCreate(leasePath(namespace), {
        metadata: { name: 'lock', ...metadata },
        spec: { holderIdentity, leaseDurationSeconds: 2, renewTime: microTime(Date.now()), ...spec },
      }),
    addConfigMap: (name: string, data: object, more = {}) =>
      mustCreate(core('configmaps'), { metadata: { name }, data, ...more }),
    addSecret: (name: string, stringData: object) =>
      mustCreate(core('secrets'), { metadata: { name }, stringData }),
  };
}

export type Deployed = Awaited<ReturnType<typeof newDeployment>>;

/** One whose Pod holds the Lease `lock`, for 2 s at a time. Nothing renews it. */
export async function leadingDeployment(shape?: Shape, leaseSpec?: object): Promise<Deployed> {
  const deployed = await newDeployment(shape);
  await deployed.addPod();
  await deployed.addLease(COPY, leaseSpec);
  return deployed;
}

/** A user with no rights, to whom `allow` gives some in the namespace. */
export async function developerKubeconfig(namespace: string) {
  const home = await newNamespace();
  await newAccount(home);
  const { status } = await mustCreate(`/api/v1/namespaces/${home}/serviceaccounts/operator/token`, {
    spec: {},
  });
  const { kubeconfigWith, apiServer } = await sharedSandbox();
  const { url, ca } = apiServer('c-m-east');
  const cluster = { server: url, 'certificate-authority-data': btoa(ca) };
  const roles = `/apis/${RBAC}/v1/namespaces/${namespace}/roles`;
  await grant(home, [role('developer', [], namespace)]);
  return {
    kubeconfig: kubeconfigWith({ cluster, user: { token: status.token } }),
    allow: async (right: ReturnType<typeof rule>) => {
      const { rules } = (await east.get(`${roles}/${home}-0`)).body;
      await east.patch(`${roles}/${home}-0`, { rules: [...rules, right] });
      const asked = {
        namespace,
        group: right.apiGroups[0],
        resource: right.resources[0],
        verb: right.verbs[0],
      };
      await eventually(() => isAllowed(accountUser(home), asked));
    },
  };
}

export const standIn = ({ deployment }: Deployed, options?: ProxyOptions) =>
  sandboxProxy({ deployment, serviceAccount: false, ...options });

/** For a start that waits, and is given up. */
export async function beginStandIn({ deployment }: Deployed, options?: ProxyOptions) {
  const [{ logger, lines }, giveUp] = [keptLog(), new AbortController()];
  const { kubeconfigPath: kubeconfig } = await sharedSandbox();
  const starting = startProxy({ kubeconfig, deployment, logger, signal: giveUp.signal, ...options });
  const ended = starting.then(
    (proxy) => proxy.close(),
    () => {},
  );
  return closeAfterTest({ starting, lines, close: () => (giveUp.abort(), ended) });
}
