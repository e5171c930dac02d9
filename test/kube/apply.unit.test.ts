import { expect } from 'chai';
import { applyObjects } from '../../src/kube/apply.js';
import { KubeClient } from '../../src/kube/client.js';

const POD = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' } };
const DISCOVERY = { resources: [{ name: 'pods', kind: 'Pod', namespaced: true }] };

/** Applies a Pod to a server that refuses the first two tries. Real controllers are not slow on demand. */
function applyDespite(reason: string) {
  let refusals = 2;
  const client = new KubeClient(async ({ method }) => {
    const isRefused = method === 'PATCH' && refusals-- > 0;
    const body = isRefused
      ? { message: `pods "p" is forbidden: ${reason}` }
      : method === 'GET'
        ? DISCOVERY
        : POD;
    return { status: isRefused ? 403 : 200, headers: [], body: Buffer.from(JSON.stringify(body)) };
  });
  return applyObjects(client, [POD], 'new');
}

describe('applying an object that is refused', () => {
  for (const reason of [
    'error looking up service account new/default: serviceaccount "default" not found',
    'status unknown for quota: few, resources: pods',
  ]) {
    it(`waits for the controllers after: ${reason}`, async () => {
      expect(await applyDespite(reason)).to.eql([POD]);
    });
  }

  it('does not wait for an account that no controller makes', async () => {
    const reason = 'error looking up service account new/op: serviceaccount "op" not found';
    expect(await applyDespite(reason).catch(({ message }) => message)).to.include(reason);
  });
});
