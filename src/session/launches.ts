import { resolve } from 'node:path';
import { onceEach } from '../base/logger.js';
import { listOf } from '../base/options/options.js';
import type { Environment } from '../base/processes/programs.js';
import type { Hooks, Launch, Run } from '../features/feature.js';
import { childEnvironment, overruledEntries } from '../runner/environment/environment.js';
import { writeEnvFile } from '../runner/environment/written-file.js';
import type { Launches } from '../runner/launcher.js';
import type { Proxy, ProxyOptions } from './api.js';

export interface SeatLaunches extends Launches {
  /** The variables that point at the proxy, with those that features gave the latest launch. */
  readonly ownEnvironment: () => Proxy['env'];
}

/** `$(NAME)` stands for a variable of the child, as in a Deployment. An unknown one stays as it is. */
const expanded = (arg: string, env: Environment) =>
  arg.replace(
    /\$\((\w+)\)/g,
    (whole, name: string) => (Object.hasOwn(env, name) ? env[name] : undefined) ?? whole,
  );

/** `pointing` gives the variables that point at the proxy. */
export function launchesOf(
  hooks: readonly Hooks[],
  pointing: () => Proxy['env'],
  options: ProxyOptions,
  run: Run,
  hasDeployment: boolean,
): SeatLaunches {
  // A Deployment says for itself which namespaces its operator watches.
  const namespace = hasDeployment ? undefined : options.namespace;
  const { writeEnv, writeKubeconfig, envFile, state } = options;
  const warn = onceEach(run.logger);
  let fromFeatures: Proxy['env'] = {};

  async function environmentWith(defaults: Environment, overrides: Environment) {
    const entries = await run.userEntries();
    const sources = { inherited: { ...process.env, ...defaults }, entries, proxy: pointing(), namespace };
    for (const name of overruledEntries(sources))
      warn(`ignoring your ${name}: it would lead round the proxy`);
    const env = { ...childEnvironment(sources), ...overrides };
    // The IDE's own variables may differ from ours, so one that was asked for counts even if we have it.
    const asked = { ...defaults, ...Object.fromEntries(entries), ...overrides };
    const added = Object.entries(env).filter(([name, value]) => name in asked || process.env[name] !== value);
    return { env, added: Object.fromEntries(added) };
  }

  return {
    inputs: [
      ...listOf(envFile).map((path) => ({ path: resolve(path) })),
      ...hooks.flatMap(({ inputs = [] }) => inputs),
    ],
    outputs: [writeEnv, writeKubeconfig, state, ...hooks.map(({ outputs }) => outputs)]
      .flatMap(listOf)
      .map((path) => resolve(path)),
    buildEnvironment: async () => (await environmentWith({}, {})).env,
    async prepare(own, occasion) {
      let launch: Launch = { args: own.args, wrapper: [], defaults: {}, overrides: {} };
      for (const each of hooks) launch = (await each.beforeLaunch?.(launch, occasion)) ?? launch;
      const { args, wrapper, defaults, overrides } = launch;
      const { env, added } = await environmentWith({ ...defaults, ...own.variables }, overrides);
      fromFeatures = Object.fromEntries(
        Object.keys({ ...defaults, ...overrides }).flatMap((name) =>
          env[name] === undefined ? [] : [[name, env[name]] as const],
        ),
      );
      if (run.child !== 'none' || writeEnv) run.events.emit('environment', env);
      if (writeEnv) await writeEnvFile(writeEnv, added, warn);
      // Those that a Deployment gave have been expanded already.
      return { args: args.map((arg) => (own.args.includes(arg) ? expanded(arg, env) : arg)), wrapper, env };
    },
    ownEnvironment: () => ({ ...fromFeatures, ...pointing() }),
    async afterExit() {
      for (const each of hooks) await each.afterExit?.();
    },
  };
}
