import { listOf } from '../base/options/options.js';
import { kebabCase } from '../base/options/spec.js';
import { resolveRemotes } from '../cluster/kubeconfig/resolve.js';
import { PLACE_OPTIONS } from '../features/seat.js';
import { serverOf } from '../kube/server-url.js';
import { optionsIn, without } from '../session/options.js';
import type { CommandSettings, Invocation } from './command.js';
import { mergeSettings, type Settings } from './settings.js';
import type { Values } from './values.js';

/** Settings that change a cluster, each with those that mean nothing without it. */
const CHANGES: Readonly<Record<string, readonly string[]>> = {
  crds: ['overwriteCrds', 'installCrds'],
  webhooks: [],
  deployment: PLACE_OPTIONS.filter((name) => name !== 'deployment' && name !== 'inPod'),
  intercept: ['relayImage'],
  owner: [],
};

/** These undo someone else's work. They hold only where the file itself leads. */
const FORCES = ['overwriteCrds', 'scaleDown', 'intercept'] as const;

const deploymentIn = ({ deployment }: Values) =>
  typeof deployment === 'string' ? deployment.split('/').at(-1) : undefined;

/** The Lease of the file's Deployment is not to be taken for one that a flag names. */
function detailsOfAnother({ file, flags }: Invocation): string[] {
  const [meant, chosen] = [deploymentIn(file), deploymentIn(flags)];
  return meant && chosen && meant !== chosen ? ['container', 'lease'] : [];
}

/** Gives these settings the values of the flags, as if there were no file, and says which the file had. */
function byFlagOnly(invocation: Invocation, names: readonly string[], reason: string): CommandSettings {
  const { settings, flags, file } = invocation;
  // With `installCrds: sandbox`, which `init` writes, the manifests change no real cluster anyway.
  const harmless = ['installCrds', ...(file['installCrds'] === 'sandbox' ? ['crds', 'webhooks'] : [])];
  const left = names.filter(
    (name) => Reflect.get(settings, name) && file[name] && !flags[name] && !harmless.includes(name),
  );
  if (left.length > 0) {
    const asFlags = left.map((name) => `--${kebabCase(name)}`).join(', ');
    settings.logger.info(
      `leaving out the file's ${left.join(', ')}: ${reason}. To have that, give ${asFlags}.`,
    );
  }
  return {
    ...settings,
    ...Object.fromEntries(names.filter((name) => name in file).map((name) => [name, flags[name]])),
  };
}

/** For anything but the operator: a look at a cluster must not change it. A sandbox that it starts is its own. */
export function settingsOfCommand(invocation: Invocation, isSandboxShared = false): CommandSettings {
  const { settings, flags } = invocation;
  if (settings.sandbox && !isSandboxShared) return settings;
  const unasked = Object.entries(CHANGES).flatMap(([name, details]) => {
    if (name === 'deployment' && flags[name]) return detailsOfAnother(invocation);
    // Alone, a flag such as --scale-down asks for the file's `deployment` too.
    return !flags[name] && details.some((detail) => flags[detail]) ? [] : [name, ...details];
  });
  const names = [...new Set([...unasked, ...FORCES])];
  return byFlagOnly(invocation, names, 'what changes a cluster is for the operator alone');
}

/** Where these settings lead, as far as the kubeconfig tells. */
async function targetOf(settings: Settings): Promise<{ clusters: string[]; deployments: string[] }> {
  const { deployment, operators = {}, rancherCluster, sandbox } = settings;
  const { remotes = [] } =
    (sandbox ? undefined : await resolveRemotes(settings).catch(() => undefined)) ?? {};
  const behind = listOf(rancherCluster).length > 0 ? listOf(rancherCluster) : [''];
  const named = [deployment, ...Object.values(operators).map((entry) => entry.deployment)].flatMap(listOf);
  return {
    clusters: remotes.flatMap((remote) => behind.map((id) => `${serverOf(remote)} ${id}`)),
    deployments: remotes.flatMap(({ namespace }) =>
      named.map((name) => (name.includes('/') ? name : `${namespace}/${name}`)),
    ),
  };
}

const isAmong = (chosen: readonly string[], meant: readonly string[]) =>
  chosen.every((each) => meant.includes(each));

async function meantForElsewhere(invocation: Invocation): Promise<readonly string[]> {
  const { settings, flags, file } = invocation;
  const details = detailsOfAnother(invocation);
  const mayRedirect = Object.keys(flags).some((name) => name in optionsIn('Target') || name === 'deployment');
  if (!mayRedirect || settings.sandbox || !FORCES.some((name) => file[name])) return details;
  const [meant, chosen] = await Promise.all([targetOf(mergeSettings(file, {})), targetOf(settings)]);
  if (!isAmong(chosen.clusters, meant.clusters)) return [...details, ...FORCES];
  const isSame = meant.deployments.length === 0 || isAmong(chosen.deployments, meant.deployments);
  return isSame ? details : [...details, 'scaleDown', 'intercept'];
}

/** The operator gets all that the file says, but what it forces does not follow a flag to another target. */
export async function settingsOfOperator(invocation: Invocation): Promise<CommandSettings> {
  const { flags, file } = invocation;
  const elsewhere = await meantForElsewhere(invocation);
  const settings = byFlagOnly(invocation, elsewhere, "the flags pick another target than the file's");
  // The file's CRDs are for the sandbox alone, and those of the flag for this cluster.
  const isOnlyFlags =
    !settings.sandbox && file['installCrds'] === 'sandbox' && flags['crds'] && !flags['installCrds'];
  return isOnlyFlags
    ? { ...without(settings, ['installCrds']), crds: mergeSettings({}, flags).crds }
    : settings;
}
