import { existsSync } from 'node:fs';
import { KdevproxyError } from '../base/errors.js';
import { shellQuoted } from '../base/logger.js';
import { listOf } from '../base/options/options.js';
import { kubeconfigPaths } from '../cluster/kubeconfig/load.js';
import { liveWriterOf } from '../cluster/kubeconfig/local.js';
import { resolveRemotes } from '../cluster/kubeconfig/resolve.js';
import { rbac } from '../features/rbac/feature.js';
import { OPTIONS, namesIn, without } from '../session/options.js';
import type { CommandSettings, Invocation } from './command.js';
import { isFirstPlaceTaken, runningSandbox } from './running-sandbox.js';

/** The file's other options, such as its ports, reports and manifests, belong to the kdevproxy that runs. */
function asGuest({ settings, flags }: Invocation, alsoKept: readonly string[] = []): CommandSettings {
  const kept = [
    ...namesIn('Target', 'Sandbox', 'Route', 'Guards', 'Identity', 'Filter', 'Environment'),
    ...alsoKept,
  ];
  const others = [...OPTIONS.keys()].filter((name) => !kept.includes(name));
  const hosts = [...others, ...Object.keys(rbac.options), 'writeEnv'];
  return without(
    settings,
    hosts.filter((name) => !(name in flags)),
  );
}

const wantedClusters = ({ contexts, rancherCluster }: CommandSettings) => [
  ...listOf(contexts),
  ...listOf(rancherCluster),
];

function onSandbox(settings: CommandSettings, kubeconfig: string): CommandSettings {
  const elsewhere = [...namesIn('Target', 'Sandbox', 'Route'), 'pins'].filter((name) => name !== 'context');
  return {
    ...without(settings, elsewhere),
    kubeconfig,
    namespace: settings.namespace,
    contexts: wantedClusters(settings),
  };
}

/** What runs for this project already: the writer of its `writeKubeconfig`, and its sandbox if one is wanted. */
async function whatRuns({ settings, project }: Invocation) {
  const writer = settings.writeKubeconfig ? await liveWriterOf(settings.writeKubeconfig) : undefined;
  const sandbox = settings.sandbox ? (writer?.sandbox ?? (await runningSandbox(project))) : undefined;
  return {
    writer,
    sandbox,
    joining: `joining the sandbox that runs here${writer ? ` (pid ${writer.pid})` : ''}`,
  };
}

function tellOfSecondSandbox({ logger }: CommandSettings, first: string): void {
  logger.info(
    `starting a second sandbox, as the flags ask; for the one that runs here, give --kubeconfig ${shellQuoted(first)} in their place`,
  );
}

/** In place of the usual advice for someone with no kubeconfig, which is to start a sandbox. */
async function nameRunningSandbox({ settings, project }: Invocation): Promise<void> {
  if (
    settings.sandbox ||
    settings.server ||
    settings.kubeconfig ||
    kubeconfigPaths(undefined).some((path) => existsSync(path))
  )
    return;
  const sandbox = await runningSandbox(project);
  if (!sandbox) return;
  throw new KdevproxyError('INVALID_KUBECONFIG', 'no kubeconfig found, but a sandbox runs for this project', {
    hint: `To use it, give --kubeconfig ${shellQuoted(sandbox)}, or put \`sandbox: true\` in kdevproxy.yaml.`,
  });
}

/** The settings of a one-off command, which may find this project's kdevproxy running in another terminal. */
export async function joinWhatRuns(invocation: Invocation): Promise<CommandSettings> {
  const { settings, flags } = invocation;
  const { writeKubeconfig, logger } = settings;
  await nameRunningSandbox(invocation);
  const { writer, sandbox, joining } = await whatRuns(invocation);
  const wantsItsOwn =
    (flags.sandbox && !writer) || Object.keys(flags).some((name) => OPTIONS.get(name)?.sandboxOnly);

  if (sandbox && !wantsItsOwn) {
    logger.info(joining);
    return onSandbox(without(asGuest(invocation), writer ? ['writeKubeconfig'] : []), sandbox);
  }
  if (sandbox) tellOfSecondSandbox(settings, sandbox);
  if (!writer || flags.writeKubeconfig) return settings;
  logger.info(`leaving ${writeKubeconfig} to the kdevproxy that runs here (pid ${writer.pid})`);
  return asGuest(invocation);
}

const FOR_CRDS = ['crds', 'installCrds', 'values', 'set', 'releaseNamespace'];

export interface Joined {
  readonly settings: CommandSettings;
  readonly sharedSandbox?: string;
  /** Another kdevproxy there has the file's ports, faults, webhooks and Deployment. */
  readonly isGuest?: boolean;
}

/** A second operator of a project joins its sandbox, unless the flags ask for another kind of sandbox. */
export async function joinAsOperator(invocation: Invocation): Promise<Joined> {
  const { settings, flags } = invocation;
  await nameRunningSandbox(invocation);
  const { writer, sandbox, joining } = await whatRuns(invocation);
  if (!sandbox) return { settings };
  const hasClusters = await resolveRemotes({ kubeconfig: sandbox, contexts: wantedClusters(settings) }).catch(
    () => false,
  );
  if (!hasClusters || namesIn('Sandbox').some((name) => name in flags)) {
    tellOfSecondSandbox(settings, sandbox);
    return { settings };
  }
  settings.logger.info(joining);
  if (!writer && !(await isFirstPlaceTaken(sandbox)))
    return { settings: without(settings, flags.apply ? [] : ['apply']), sharedSandbox: sandbox };
  const guest = asGuest(invocation, [
    ...namesIn('Runner', 'Leader election', 'Warm restarts'),
    ...FOR_CRDS,
    // An entry of `operators` has a Deployment of its own.
    ...(settings.operators && !invocation.file.deployment ? ['scaleDown', 'besideDeployed'] : []),
    'inPod',
  ]);
  return {
    settings: without(guest, writer ? ['writeKubeconfig'] : []),
    sharedSandbox: sandbox,
    isGuest: true,
  };
}
