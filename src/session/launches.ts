import { resolve } from 'node:path';
import { onceEach } from '../base/logger.js';
import { listOf } from '../base/options/options.js';
import type { Environment } from '../base/processes/programs.js';
import type { Launch, Occasion, Run } from '../features/feature.js';
import type { EntryReader } from '../runner/environment/entries.js';
import { childEnvironment, overruledEntries } from '../runner/environment/environment.js';
import { writeEnvFile } from '../runner/environment/written-file.js';
import type { WatchRoot } from '../runner/watcher/ignore-rules.js';
import type { Proxy, ProxyOptions } from './api.js';
import type { ActiveFeatures } from './features.js';

/** What a proxy does for each operator that is started behind it, by us or by an IDE. */
export interface Launches {
  /** Files whose change calls for another launch, and files that we write, which do not. */
  readonly inputs: readonly WatchRoot[];
  readonly outputs: readonly string[];
  /** The variables of a build: they lead to the proxy, but have nothing that features add. */
  buildEnvironment(): Promise<Environment>;
  prepare(
    args: readonly string[],
    occasion: Occasion,
  ): Promise<Pick<Launch, 'args' | 'wrapper'> & { readonly env: Environment }>;
  /** The variables that point at the proxy, with those that features gave the latest launch. */
  readonly ownEnvironment: () => Proxy['env'];
  /** Call it when a child is dead. */
  readonly afterExit: () => Promise<void>;
}

interface Parts {
  /** The variables that point at the proxy. */
  readonly pointing: Proxy['env'];
  readonly features: ActiveFeatures;
  readonly readEntries: EntryReader;
}

export function launchesOf(
  { pointing, features, readEntries }: Parts,
  options: ProxyOptions,
  run: Run,
): Launches {
  const { namespace, writeEnv, writeKubeconfig, envFile, state } = options;
  const warn = onceEach(run.logger);
  let own = pointing;

  async function environmentWith(defaults: Environment, overrides: Environment) {
    const entries = await readEntries();
    const sources = { inherited: { ...process.env, ...defaults }, entries, proxy: pointing, namespace };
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
      ...features.all.flatMap(({ inputs = [] }) => inputs),
    ],
    outputs: [writeEnv, writeKubeconfig, state, ...features.all.map(({ outputs }) => outputs)]
      .flatMap(listOf)
      .map((path) => resolve(path)),
    buildEnvironment: async () => (await environmentWith({}, {})).env,
    async prepare(given, occasion) {
      const { args, wrapper, defaults, overrides } = await features.beforeLaunch(given, occasion);
      const { env, added } = await environmentWith(defaults, overrides);
      const fromFeatures = Object.keys({ ...defaults, ...overrides }).flatMap((name) =>
        env[name] === undefined ? [] : [[name, env[name]] as const],
      );
      own = { ...Object.fromEntries(fromFeatures), ...pointing };
      if (writeEnv) await writeEnvFile(writeEnv, added);
      return { args, wrapper, env };
    },
    ownEnvironment: () => own,
    afterExit: () => features.afterExit(),
  };
}
