import { listOf } from '../base/options/options.js';
import { kebabCase } from '../base/options/spec.js';
import { resolveRemotes } from '../cluster/kubeconfig/resolve.js';
import { PLACE_OPTIONS } from '../features/seat.js';
import { serverOf } from '../kube/server-url.js';
import { optionsIn, without } from '../session/options.js';
import type { CommandSettings, Invocation } from './command.js';
import { mergeSettings, type Settings } from './settings.js';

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

/** Gives these settings the values of the flags, as if there were no file, and says which the file had. */
function byFlagOnly(invocation: Invocation, names: readonly string[], reason: string): CommandSettings {
  const { settings, flags, file } = invocation;
  const left = names.filter((name) => Reflect.get(settings, name) && file[name] && !flags[name]);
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
export function settingsOfCommand(invocation: Invocation): CommandSettings {
  const { settings, flags } = invocation;
  if (settings.sandbox) return settings;
  // A flag such as --scale-down asks for the file's `deployment` too.
  const unasked = Object.entries(CHANGES).flatMap(([name, details]) => {
    if (details.some((detail) => flags[detail])) return [];
    return name === 'deployment' && flags[name] ? [] : [name, ...details];
  });
  const names = [...new Set([...unasked, ...FORCES])];
  return byFlagOnly(invocation, names, 'what changes a cluster is for the operator alone');
}

/** Where these settings lead, as far as the kubeconfig tells. */
async function targetOf(settings: Settings): Promise<{ cluster: string; deployment: string } | undefined> {
  if (settings.sandbox) return undefined;
  const { remotes = [] } = (await resolveRemotes(settings).catch(() => undefined)) ?? {};
  if (remotes.length === 0) return undefined;
  const { deployment = '', rancherCluster } = settings;
  return {
    cluster: [...remotes.map(serverOf), ...listOf(rancherCluster)].join(' '),
    deployment: deployment.includes('/') ? deployment : `${remotes[0]!.namespace}/${deployment}`,
  };
}

async function forcesMeantForElsewhere({ settings, flags, file }: Invocation): Promise<readonly string[]> {
  const mayRedirect = Object.keys(flags).some((name) => name in optionsIn('Target') || name === 'deployment');
  if (!mayRedirect || settings.sandbox || !FORCES.some((name) => file[name])) return [];
  const [meant, chosen] = await Promise.all([targetOf(mergeSettings(file, {})), targetOf(settings)]);
  if (!meant || meant.cluster !== chosen?.cluster) return FORCES;
  return file['deployment'] && meant.deployment !== chosen.deployment ? ['scaleDown'] : [];
}

/** The operator gets all that the file says, but what it forces does not follow a flag to another target. */
export async function settingsOfOperator(invocation: Invocation): Promise<CommandSettings> {
  const { flags, file } = invocation;
  const elsewhere = await forcesMeantForElsewhere(invocation);
  const settings = byFlagOnly(invocation, elsewhere, "the flags pick another target than the file's");
  // The file's CRDs are for the sandbox alone, and those of the flag for this cluster.
  const isOnlyFlags =
    !settings.sandbox && file['installCrds'] === 'sandbox' && flags['crds'] && !flags['installCrds'];
  return isOnlyFlags
    ? { ...without(settings, ['installCrds']), crds: mergeSettings({}, flags).crds }
    : settings;
}
