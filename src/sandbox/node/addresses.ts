// 198.18.0.0/15 is set aside for tests, so an operator that dials such an address reaches no real host on its VPN.
export const NODE_ADDRESS = '198.18.0.1';
export const POD_NETWORK = '198.18';
export const BALANCER_NETWORK = '198.19';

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
