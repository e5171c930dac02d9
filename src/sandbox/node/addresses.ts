// 198.18.0.0/15 is set aside for tests, so an operator that dials such an address reaches no real host on its VPN.
export const POD_NETWORK = '198.18';
export const BALANCER_NETWORK = '198.19';

/** Only the API server can reach it, and no Pod has it, so a `proxy` subresource does not lead there. */
export const KUBELET = { address: '198.18.0.254', port: 10250 };

const FIRST_NODE = 'sandbox-node';

/** Nodes count from 1. */
export const nodeNameOf = (number: number): string => (number === 1 ? FIRST_NODE : `${FIRST_NODE}-${number}`);

/** Nothing for a node that is not ours. */
export function nodeNumberOf(name = ''): number | undefined {
  const number = Number(/-(\d{1,3})$/.exec(name)?.[1] ?? 1);
  return nodeNameOf(number) === name ? number : undefined;
}

export const nodeAddressOf = (name: string | undefined): string =>
  `${POD_NETWORK}.0.${nodeNumberOf(name) ?? 1}`;

const HOSTS = 254;

/** Gives a function that hands out the addresses of a /16 network in turn, apart from those in use. */
export function addressPool(network: string): (inUse: readonly (string | undefined)[]) => string {
  let turn = 0;
  return (inUse) => {
    const taken = new Set(inUse);
    for (let left = HOSTS * HOSTS; left > 0; left--) {
      const address = `${network}.${1 + (Math.floor(turn / HOSTS) % HOSTS)}.${1 + (turn++ % HOSTS)}`;
      if (!taken.has(address)) return address;
    }
    throw new Error(`every address of ${network}.0.0/16 is in use`);
  };
}
