import { shellQuoted } from '../base/logger.js';
import { listOf } from '../base/options/options.js';
import { liveWriterOf } from '../cluster/kubeconfig/local.js';
import { rbac } from '../features/rbac/feature.js';
import { PLACE_OPTIONS } from '../features/seat.js';
import { OPTIONS, optionsIn, without } from '../session/options.js';
import type { Invocation } from './command.js';
import { runningSandbox } from './running-sandbox.js';

type Settings = Invocation['settings'];

const namesIn = (...groups: readonly string[]) => Object.keys(optionsIn(...groups));

/** The file's other options, such as its ports, reports and manifests, belong to the kdevproxy that runs. */
function asGuest({ settings, flags }: Invocation): Settings {
  const shared = namesIn('Target', 'Sandbox', 'Route', 'Guards', 'Identity', 'Filter', 'Environment');
  const unshared = [...OPTIONS.keys()].filter((name) => !shared.includes(name));
  const hosts = [...unshared, ...Object.keys(rbac.options), 'writeEnv'];
  return without(
    settings,
    hosts.filter((name) => !(name in flags)),
  );
}

function onSandbox(settings: Settings, kubeconfig: string): Settings {
  const { namespace, contexts, rancherCluster } = settings;
  return {
    ...without(
      settings,
      [...namesIn('Target', 'Sandbox', 'Route'), 'pins'].filter((name) => name !== 'context'),
    ),
    kubeconfig,
    namespace,
    contexts: [...listOf(contexts), ...listOf(rancherCluster)],
  };
}

/** Any other command may be the operator, as `kopf run` is. */
const CLUSTER_TOOL = /(?:^|\/)(?:kubectl|oc|helm|k9s)$/;

/** The file's `deployment` is for the operator: a look at the cluster must not stop the deployed copy. */
export function withoutFilesDeployment(invocation: Invocation): Invocation {
  const { settings, flags, rest } = invocation;
  const names = PLACE_OPTIONS;
  if (!CLUSTER_TOOL.test(rest[0] ?? '') || names.some((name) => name in flags)) return invocation;
  return { ...invocation, settings: without(settings, names) };
}

/** The settings of a one-off command, which may find this project's kdevproxy running in another terminal. */
export async function joinWhatRuns(invocation: Invocation): Promise<Settings> {
  const { settings, flags } = invocation;
  const { writeKubeconfig, logger } = settings;
  const writer = writeKubeconfig ? await liveWriterOf(writeKubeconfig) : undefined;
  const sandbox = settings.sandbox ? (writer?.sandbox ?? (await runningSandbox(invocation))) : undefined;
  const wantsItsOwn =
    (flags.sandbox && !writer) || Object.keys(flags).some((name) => OPTIONS.get(name)?.sandboxOnly);

  if (sandbox && !wantsItsOwn) {
    logger.info(`joining the sandbox that runs here${writer ? ` (pid ${writer.pid})` : ''}`);
    return onSandbox(without(asGuest(invocation), writer ? ['writeKubeconfig'] : []), sandbox);
  }
  if (sandbox) {
    logger.info(
      `starting a second sandbox, as the flags ask; for the one that runs here, give --kubeconfig ${shellQuoted(sandbox)} in their place`,
    );
  }
  if (!writer || flags.writeKubeconfig) return settings;
  logger.info(`leaving ${writeKubeconfig} to the kdevproxy that runs here (pid ${writer.pid})`);
  return asGuest(invocation);
}
