// What a relay consists of in the cluster.
import { RELAY_LABEL, type RelaySettings, STATUS_PORT, TUNNEL_PORT } from '../../pod/relay/contract.js';

export const DEFAULT_IMAGE =
  'docker.io/library/node:22.21.1-alpine3.22@sha256:b2358485e3e33bc3a33114d2b1bdb18cdbe4df01bd2b257198eb51beb1f026c5';

/** On a relay's Deployment: what it intercepts, whose it is, and who has given it up for dead. */
export const TARGET_LABEL = 'kdevproxy/intercepts';
export const HOLDER = 'kdevproxy/holder';
export const CONDEMNED_BY = 'kdevproxy/condemned-by';

/** One is left when the other is evicted. */
export const REPLICAS = 2;
const NODE_USER = 1000;

export type Labels = Readonly<Record<string, string>>;

export interface RelayPort {
  readonly port: number;
  /** For Services that name their target. */
  readonly name?: string | undefined;
}

/** Where a port's serving certificate is. The relay mounts it, so no key crosses the tunnel, and a renewal arrives. */
export interface ServingSecret {
  readonly port: number;
  readonly name: string;
  /** The names of two of its entries. */
  readonly cert: string;
  readonly key: string;
}

/** What differs between the relays of a Deployment and of webhooks. */
export interface RelayShape {
  readonly ports: readonly RelayPort[];
  /** For the ports of webhooks. */
  readonly secrets: readonly ServingSecret[];
  /** The entries of a Secret to make, with the relay's name. */
  readonly ownSecret?: Labels;
  readonly podLabels: Labels;
  /** Where the workload's own Pods may run, and what they pull with. */
  readonly placement: object;
  /** The spec of the Service that has the relay's name. */
  readonly service: object;
  /** That Service leads to the deployed Pods, and not to the relay. */
  readonly hasDeployed: boolean;
  /** The specs of its NetworkPolicies. */
  readonly policies: readonly object[];
}

export function podTemplate(
  name: string,
  { ports, secrets, podLabels, placement }: RelayShape,
  given: { image: string; script: string; isOpenShift: boolean; deployed?: RelaySettings['deployed'] },
) {
  const { image, script, isOpenShift, deployed } = given;
  const numbers = ports.map(({ port }) => port);
  const folderOf = (port: number) => `/var/run/kdevproxy/${port}`;
  const volumes = secrets.map(({ port, name: secretName, cert, key }) => {
    const items = [
      { key: cert, path: 'tls.crt' },
      { key, path: 'tls.key' },
    ];
    // Without it, a Pod still moves bytes.
    return { name: `tls-${port}`, secret: { secretName, items, optional: true } };
  });
  const settings: RelaySettings = {
    tunnelPort: TUNNEL_PORT,
    statusPort: STATUS_PORT,
    ports: numbers,
    keyFolders: Object.fromEntries(secrets.map(({ port }) => [port, folderOf(port)])),
    deployed,
  };
  const container = {
    name: 'relay',
    image,
    // Kubernetes reads $(NAME) and $$ in an argument.
    command: ['node', '--input-type=module', '--eval', script.replaceAll('$', '$$$$')],
    env: [{ name: 'KDEVPROXY_RELAY', value: JSON.stringify(settings) }],
    ports: ports.map((each) => ({ containerPort: each.port, name: each.name })),
    volumeMounts: secrets.map(({ port }) => ({
      name: `tls-${port}`,
      mountPath: folderOf(port),
      readOnly: true,
    })),
    readinessProbe: { tcpSocket: { port: STATUS_PORT }, periodSeconds: 1, timeoutSeconds: 3 },
    resources: { requests: { cpu: '50m', memory: '64Mi' }, limits: { cpu: '500m', memory: '256Mi' } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
  };
  const lowPorts = [{ name: 'net.ipv4.ip_unprivileged_port_start', value: '0' }];
  const spread = { maxSkew: 1, topologyKey: 'kubernetes.io/hostname', whenUnsatisfiable: 'ScheduleAnyway' };
  return {
    metadata: { labels: { ...podLabels, [RELAY_LABEL]: name } },
    spec: {
      nodeSelector: { 'kubernetes.io/os': 'linux' },
      ...placement,
      containers: [container],
      volumes,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 15,
      topologySpreadConstraints: [{ ...spread, labelSelector: relaySelector(name) }],
      securityContext: {
        runAsNonRoot: true,
        // OpenShift picks the user, and refuses any other.
        ...(!isOpenShift && { runAsUser: NODE_USER, runAsGroup: NODE_USER }),
        seccompProfile: { type: 'RuntimeDefault' },
        ...(numbers.some((port) => port < 1024) && { sysctls: lowPorts }),
      },
    },
  };
}

export const relaySelector = (name: string) => ({ matchLabels: { [RELAY_LABEL]: name } });
