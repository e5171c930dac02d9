import { type ProxyOptions, startProxy } from '../../src/index.js';
import { closeAfterTest } from '../support/cleanup.js';
import { plainClient } from '../support/proxied.js';
import { sharedSandbox } from '../support/sandbox.js';

/** A client of the shared sandbox that needs no token, behind a proxy that filters no path. */
export async function plainProxy(options: ProxyOptions = {}) {
  const { kubeconfigPath: kubeconfig } = await sharedSandbox();
  const proxy = closeAfterTest(await startProxy({ kubeconfig, secure: false, rejectPaths: '', ...options }));
  return plainClient(proxy.cluster().url);
}
