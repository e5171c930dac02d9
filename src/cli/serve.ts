import { KdevproxyError } from '../errors.js';
import { openProxy } from '../proxy/proxy.js';
import type { Invocation } from './command.js';
import { readyJson, tellOfPage } from './ready-line.js';
import { stopSignal, untilAborted } from './signals.js';

const DEFAULT_PORT = 8001;

export default async function serve({ settings, own, terminal, tell }: Invocation): Promise<number> {
  const { appendServerPath, unixSocket, writeKubeconfig } = settings;
  if (appendServerPath === false) {
    throw new KdevproxyError(
      'INVALID_OPTION',
      "--append-server-path=false would drop the server's path, and behind Rancher that leads to the management cluster",
      { hint: 'Leave the flag out: the path is always kept.' },
    );
  }
  const signal = stopSignal();
  const secure = settings.secure ?? Boolean(writeKubeconfig);
  // kubectl lets the default port stand beside a socket.
  const port =
    unixSocket && settings.port === DEFAULT_PORT
      ? undefined
      : (settings.port ?? (unixSocket ? undefined : DEFAULT_PORT));
  const { proxy, clusters } = await openProxy(
    { ...settings, secure, port, signal, waitForCluster: false },
    { terminal },
  );

  tellOfPage(proxy, tell);
  if (secure) tell(`clients get in with the kubeconfig ${proxy.kubeconfigPath}`);
  const lines = own.json
    ? [readyJson(proxy)]
    : clusters.map(({ address }) => `Starting to serve on ${address}`);
  process.stdout.write(`${lines.join('\n')}\n`);

  await untilAborted(signal);
  await proxy.close();
  return proxy.failedChecks.length > 0 ? 1 : 0;
}
