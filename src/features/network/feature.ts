import type { Cluster } from '../../cluster/cluster.js';
import { chain, type Layer } from '../../kube/handler.js';
import type { Hooks, Run } from '../feature.js';
import type { ChildsNetwork } from './childs-network.js';
import type { Dialer } from './dialer.js';
import { type NetworkOptions, options, parseForwards, wantsClusterNetwork } from './options.js';
import { admitting } from './relay.js';

export { wantsClusterNetwork } from './options.js';

export interface ActiveNetwork extends Hooks {
  /** For the first cluster. `record` shows its port-forwards in the log and on the page. */
  attach(cluster: Cluster, record: Layer | undefined): Promise<void>;
  forChild(run: Run): ChildsNetwork | undefined;
}

async function prepare(given: NetworkOptions, run: Run): Promise<ActiveNetwork | undefined> {
  const forwards = parseForwards(given);
  const isAskedFor = given.clusterNetwork === true;
  const isOn = isAskedFor || (run.isSandbox && wantsClusterNetwork(given));
  if (!isOn && forwards.length === 0) return undefined;
  const [{ PortForwarder }, { Directory }, { Dialer }, { openForward }, { ChildsNetwork }] =
    await Promise.all([
      import('../../kube/port-forward.js'),
      import('./directory.js'),
      import('./dialer.js'),
      import('./forward.js'),
      import('./childs-network.js'),
    ]);
  const admit = admitting(given.allowOtherUsers);
  let dialer: Dialer;
  return {
    async attach({ client, handler }, record) {
      const forwarder = run.cleanup.use(new PortForwarder(chain([record], handler)));
      dialer = new Dialer(run.cleanup.use(new Directory(client)), forwarder, run.logger, run.isSandbox);
      for (const each of forwards) await openForward(each, dialer, admit, run);
    },
    forChild: (seat) =>
      isAskedFor || (isOn && seat.child !== 'none')
        ? new ChildsNetwork(() => dialer, admit, seat, isAskedFor)
        : undefined,
  };
}

export const network = { group: 'Network', options, prepare };
