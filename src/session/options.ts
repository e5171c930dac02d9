import { invalidOption, KdevproxyError } from '../base/errors.js';
import { checkOptionNames, checkValue } from '../base/options/check.js';
import { choice, kebabCase, type OptionSpec, type OptionTable } from '../base/options/spec.js';
import { CHOICE_OPTIONS } from '../cluster/kubeconfig/options.js';
import { ROUTE_OPTIONS } from '../cluster/routes/options.js';
import { FEATURES } from '../features/index.js';
import { FILTER_OPTIONS, KUBECTL_PROXY_OPTIONS, LISTENER_OPTIONS } from '../http/listener/options.js';
import { PROJECT_OPTIONS } from '../project/options.js';
import { ENVIRONMENT_OPTIONS } from '../runner/environment/options.js';
import { WATCH_OPTIONS } from '../runner/watcher/options.js';
import { SANDBOX_OPTIONS } from '../sandbox/options.js';
import { CHECK_OPTIONS } from './check-options.js';

const OUTPUT_OPTIONS = {
  logLevel: choice('How much to say on stderr (info)', ['error', 'warn', 'info', 'debug']),
  logFormat: choice('Format of those messages (text)', ['text', 'json']),
};

/** Every table of options, under its heading in the help. */
const TABLES: readonly { readonly group: string; readonly options: OptionTable }[] = [
  { group: 'Check', options: CHECK_OPTIONS },
  { group: 'Runner', options: { ...WATCH_OPTIONS, ...PROJECT_OPTIONS } },
  { group: 'Environment', options: ENVIRONMENT_OPTIONS },
  { group: 'Target', options: CHOICE_OPTIONS },
  { group: 'Sandbox', options: SANDBOX_OPTIONS },
  { group: 'Route', options: ROUTE_OPTIONS },
  { group: 'Listener', options: LISTENER_OPTIONS },
  ...FEATURES,
  { group: 'Filter', options: FILTER_OPTIONS },
  { group: 'As kubectl proxy', options: KUBECTL_PROXY_OPTIONS },
  { group: 'Output', options: OUTPUT_OPTIONS },
];

export const GROUPS: readonly string[] = [...new Set(TABLES.map(({ group }) => group))];

export function optionsIn(...groups: readonly string[]): OptionTable {
  const tables = TABLES.filter(({ group }) => groups.includes(group));
  return Object.fromEntries(tables.flatMap(({ options }) => Object.entries(options)));
}

export const namesIn = (...groups: readonly string[]): string[] => Object.keys(optionsIn(...groups));

export const OPTIONS: ReadonlyMap<string, OptionSpec> = new Map(Object.entries(optionsIn(...GROUPS)));

const LIBRARY_ONLY = ['logger', 'signal', 'keepCalls', 'waitForCluster'];
const LIBRARY_NAMES = [
  ...[...OPTIONS.keys()].map((name) => (name === 'context' ? 'contexts' : name)),
  ...LIBRARY_ONLY,
];

/** JavaScript callers have no compiler, and a mistyped `readOnly` must not pass for "off". */
export function checkLibraryOptions(options: object): void {
  if (process.platform === 'win32')
    throw invalidOption('kdevproxy does not run on Windows itself', 'Run it in WSL.');
  checkOptionNames(options, LIBRARY_NAMES);
  for (const [name, value] of Object.entries(options)) {
    const spec = OPTIONS.get(name === 'contexts' ? 'context' : name);
    if (spec) checkValue(spec, value, `the option "${name}"`);
    if (!spec?.sandboxOnly || !value || Reflect.get(options, 'sandbox')) continue;
    throw new KdevproxyError('INVALID_OPTION', `--${kebabCase(name)} is only for a sandbox`, {
      hint: 'Add --sandbox, or leave it out.',
    });
  }
}

/** These mean something to the command, or to a check, alone. */
const COMMAND_ONLY = ['logLevel', 'logFormat', 'appendServerPath', ...Object.keys(CHECK_OPTIONS)];

export function refuseUnusedOptions(options: object, ...alsoUnused: readonly string[]): void {
  const name = [...COMMAND_ONLY, ...alsoUnused].find((each) => Reflect.get(options, each) !== undefined);
  if (name)
    throw invalidOption(
      `the option "${name}" has no effect in this function of the library`,
      'Leave it out.',
    );
}

export function without<Options extends object>(options: Options, names: readonly string[]): Options {
  const rest = { ...options };
  for (const name of names) Reflect.deleteProperty(rest, name);
  return rest;
}

/** A proxy alone would pass over `build` or `env` without a word. */
export function refuseRunnerOptions(options: { readonly writeEnv?: unknown }): void {
  const needChild = options.writeEnv ? optionsIn('Runner') : optionsIn('Runner', 'Environment');
  const name = Object.keys(needChild).find((each) => Reflect.get(options, each) !== undefined);
  if (name === undefined) return;
  throw new KdevproxyError('INVALID_OPTION', `the option "${name}" needs a child process`, {
    hint: 'Give it to startOperator or runCommand.',
  });
}
