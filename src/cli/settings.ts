import type { RunnerOptions } from '../options/options.js';
import type { ProxyOptions } from '../proxy/api.js';
import type { Values } from './values.js';

/** The file and the flags, merged, in the shape that the library takes. */
export interface Settings extends ProxyOptions, RunnerOptions {
  /** The file's own `env`, which yields to `envFile` and `env`. */
  readonly configEnv?: RunnerOptions['env'];
  readonly appendServerPath?: boolean;
  readonly logLevel?: string;
  readonly logFormat?: string;
}

const TARGET_CHOICE = ['context', 'rancherCluster', 'sandbox'];

const without = (values: Values, names: readonly string[]): Values =>
  Object.fromEntries(Object.entries(values).filter(([name]) => !names.includes(name)));

/** A flag overrides a scalar and adds to a list, except where adding would widen what is touched. */
export function mergeSettings({ env: configEnv, ...file }: Values, flags: Values): Settings {
  const choosesTarget = TARGET_CHOICE.some((name) => flags[name]);
  const kept = without(file, choosesTarget ? TARGET_CHOICE : []);
  const merged = { ...kept, ...flags };
  for (const [name, value] of Object.entries(flags)) {
    const adds = Array.isArray(value) && typeof kept[name] === 'object' && name !== 'writeNamespace';
    if (adds) merged[name] = [kept[name], value].flat();
  }
  // A sandbox is new at each start, so no stored UID can be its own.
  if (merged.sandbox) merged.expectUid = flags.expectUid;
  const { context: contexts, ...rest } = merged;
  // Every value has passed `checkOption`, whose table the compiler holds equal to these types.
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion
  return { ...rest, contexts, configEnv } as Settings;
}
