import type { Cluster } from '../../cluster/cluster.js';
import { chain, type Layer } from '../../kube/handler.js';
import type { Hooks, Run } from '../feature.js';
import { admitting } from './admit.js';
import type { ChildsNetwork } from './childs-network.js';
import type { Dialer } from './dialer.js';
import type { PrivatePorts } from './namespace/mirror.js';
import { type NetworkOptions, options, parseForwards, wantsClusterNetwork } from './options.js';

export type { PrivatePorts } from './namespace/mirror.js';
export { wantsClusterNetwork } from './options.js';

export interface SeatNetwork extends Hooks {
  /** Short names are looked up in the child's namespace on the first cluster. */
  attach(namespace: string): Promise<void>;
}

export interface ActiveNetwork extends Hooks {
  /** For the first cluster. `record` shows its port-forwards in the log and on the page. */
  attach(cluster: Cluster, record: Layer | undefined): Promise<void>;
  forChild(run: Run): SeatNetwork | undefined;
  /** Gives whether these new rules have turned the network on. A child has it from its next launch. */
  followRules(pods: NetworkOptions['pods']): boolean;
  isOn(): boolean;
  /** Whether a child has been launched in a network namespace. */
  hasNamespace(): boolean;
}

async function openDialer({ client, handler, access }: Cluster, record: Layer | undefined, run: Run) {
  access.expectUpgrades();
  const [{ PortForwarder }, { Directory }, { Dialer }] = await Promise.all([
    import('../../kube/port-forward.js'),
    import('./directory.js'),
    import('./dialer.js'),
  ]);
  const forwarder = run.cleanup.use(new PortForwarder(chain([record], handler)));
  return run.cleanup.use(new Dialer(run.cleanup.use(new Directory(client)), forwarder, run));
}

async function prepare(
  given: NetworkOptions,
  run: Run,
  privatePorts?: PrivatePorts,
): Promise<ActiveNetwork | undefined> {
  const forwards = parseForwards(given);
  const isAskedFor = given.clusterNetwork === true;
  const followsRules = run.isSandbox && given.clusterNetwork === undefined;
  if (!isAskedFor && !followsRules && forwards.length === 0) return undefined;
  let isOn = isAskedFor || (followsRules && wantsClusterNetwork(given));
  const admit = admitting(given.allowOtherUsers);
  let hasNamespace = false;
  let dialer: () => Promise<Dialer>;

  function forChild(seat: Run): SeatNetwork {
    let namespace: string;
    let child: ChildsNetwork | undefined;
    async function childIfOn(): Promise<ChildsNetwork | undefined> {
      if (child || !isOn) return child;
      const [shared, { ChildsNetwork }] = await Promise.all([dialer(), import('./childs-network.js')]);
      child = new ChildsNetwork({ dialer: shared, namespace, admit, privatePorts, run: seat }, isAskedFor);
      return child;
    }
    return {
      async attach(first) {
        namespace ??= first;
        await childIfOn();
      },
      async beforeLaunch(launch) {
        const changed = await (await childIfOn())?.beforeLaunch(launch);
        hasNamespace ||= child?.hasNamespace === true;
        return changed ?? launch;
      },
      afterExit: async () => child?.afterExit(),
    };
  }

  return {
    async attach(cluster, record) {
      let opening: Promise<Dialer> | undefined;
      dialer = () => (opening ??= openDialer(cluster, record, run));
      for (const each of forwards)
        await (await import('./forward.js')).openForward(each, await dialer(), admit, run);
    },
    forChild: (seat) => (isAskedFor || (followsRules && seat.child !== 'none') ? forChild(seat) : undefined),
    followRules: (pods) => !isOn && (isOn = followsRules && wantsClusterNetwork({ pods })),
    isOn: () => isOn,
    hasNamespace: () => hasNamespace,
  };
}

export const network = { group: 'Network', options, prepare };
