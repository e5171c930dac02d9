import type { ConfigEnv } from '../runner/environment/entries.js';
import { OPTIONS, without } from '../session/options.js';
import type { RunOptions } from '../session/run-options.js';
import type { Values } from './values.js';

/** The file and the flags, merged, in the shape that the library takes. */
export interface Settings extends RunOptions, ConfigEnv {
  readonly appendServerPath?: boolean;
  readonly logLevel?: string;
  readonly logFormat?: string;
}

/** A command may run on a sandbox with no `--sandbox`: always, or unless a flag names a real cluster. */
export type SandboxUse = 'always' | 'by default' | undefined;

export const TARGET_CHOICE = ['context', 'rancherCluster', 'sandbox'];

/** Lists that a flag replaces, though they are no guards. */
const REPLACED = ['args', 'only'];

/** These name a real cluster, unless `--sandbox` stands beside them. */
const REAL_TARGET = ['context', 'rancherCluster', 'kubeconfig', 'server', 'cluster'];

/** The flags of a command that uses a sandbox by default: the file alone never takes it to a real cluster. */
function withImpliedSandbox(file: Values, flags: Values, sandbox: SandboxUse): Values {
  if (!sandbox || flags.sandbox !== undefined) return flags;
  if (sandbox === 'by default' && REAL_TARGET.some((name) => flags[name]))
    return { ...flags, sandbox: false };
  return file.sandbox && !TARGET_CHOICE.some((name) => flags[name]) ? flags : { ...flags, sandbox: true };
}

/** A flag overrides a scalar and adds to a list, except where adding would widen what is touched. */
export function mergeSettings(
  { env: configEnv, ...file }: Values,
  typed: Values,
  sandbox?: SandboxUse,
): Settings {
  const flags = withImpliedSandbox(file, typed, sandbox);
  const choosesTarget = TARGET_CHOICE.some((name) => flags[name]);
  const hasSandbox = flags.sandbox ?? (!choosesTarget && file.sandbox);
  // One file serves the sandbox and real clusters.
  const unusable = hasSandbox ? [] : Object.keys(file).filter((name) => OPTIONS.get(name)?.sandboxOnly);
  const kept = without(file, [...(choosesTarget ? TARGET_CHOICE : []), ...unusable]);
  const merged = { ...kept, ...flags };
  for (const [name, value] of Object.entries(flags)) {
    const adds =
      Array.isArray(value) &&
      typeof kept[name] === 'object' &&
      !OPTIONS.get(name)?.narrows &&
      !REPLACED.includes(name);
    if (adds) merged[name] = [kept[name], value].flat();
  }
  // A sandbox is new at each start, so no stored UID can be its own.
  if (merged.sandbox) merged.expectUid = flags.expectUid;
  const { context: contexts, ...rest } = merged;
  // Every value has passed `checkValue`, against the tables that these types come from.
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion
  return { ...rest, ...(contexts !== undefined && { contexts }), configEnv } as Settings;
}
