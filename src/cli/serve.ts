import { invalidOption } from '../base/errors.js';
import { openStandalone } from '../session/proxy.js';
import type { CommandSettings, Invocation } from './command.js';
import { confirmCurrentContext, rememberClusters } from './last-cluster.js';
import { followPodRules } from './pod-rules.js';
import { readyJson, tellOfAddresses } from './ready-line.js';
import { offerSandbox } from './running-sandbox.js';
import { stopSignal, untilAborted } from './signals.js';
import { settingsOfCommand, settingsOfOperator } from './unasked-changes.js';

const DEFAULT_PORT = 8001;

async function deploymentsOf(project: string, settings: CommandSettings) {
  const { deploymentAround } = await import('../project/project.js');
  const found = await deploymentAround(project, settings, process.env);
  return found ? [found] : [];
}

export default async function serve(invocation: Invocation): Promise<number> {
  const isForOperator = Boolean(invocation.settings.writeEnv);
  const settings = isForOperator ? await settingsOfOperator(invocation) : settingsOfCommand(invocation);
  const { configEnv, home, own, terminal, tell } = invocation;
  const { appendServerPath, unixSocket, writeKubeconfig, writeEnv } = settings;
  if (appendServerPath === false) {
    throw invalidOption(
      "--append-server-path=false would drop the server's path, and behind Rancher that leads to the management cluster",
      'Leave the flag out: the path is always kept.',
    );
  }
  const signal = stopSignal();
  if (isForOperator) await confirmCurrentContext(invocation, signal);
  const secure = settings.secure ?? Boolean(writeKubeconfig || writeEnv);
  const wantedPort = settings.port ?? DEFAULT_PORT;
  // kubectl lets the default port stand beside a socket.
  const port = unixSocket && wantedPort === DEFAULT_PORT ? undefined : wantedPort;
  const opened = await openStandalone(
    { ...settings, secure, port, signal, waitForCluster: false, keepCalls: 0 },
    {
      terminal,
      configEnv,
      home,
      ownDeployments: isForOperator ? await deploymentsOf(invocation.project, settings) : [],
    },
  );
  const { proxy, clusters } = opened;
  if (isForOperator) await rememberClusters(opened, invocation);
  followPodRules(opened.sandbox, invocation);
  const withdraw = await offerSandbox(opened.sandbox?.kubeconfigPath, invocation);

  tellOfAddresses(opened, invocation);
  if (secure) tell(`clients get in with the kubeconfig ${proxy.kubeconfigPath}`);
  const lines = own.json
    ? [readyJson(proxy)]
    : clusters.map(({ address }) => `Starting to serve on ${address}`);
  process.stdout.write(`${lines.join('\n')}\n`);

  await untilAborted(signal);
  await withdraw();
  await proxy.close();
  return proxy.failedChecks.length > 0 ? 1 : 0;
}
