import { closest, distance } from 'fastest-levenshtein';
import { KdevproxyError } from '../../base/errors.js';
import type { Entry, EntryKind, Kubeconfig } from './load.js';

const MAX_NAMES_SHOWN = 12;

function choices(config: Kubeconfig, kind: EntryKind, wanted?: string): string {
  const names = [...config.entries[kind].keys()];
  if (names.length === 0) return `It has no ${kind}s: check that it is the right file.`;
  const near = wanted === undefined ? undefined : closest(wanted, names);
  const guess = wanted && near && distance(wanted, near) <= 2 ? `Did you mean "${near}"? ` : '';
  const shown = names.slice(0, MAX_NAMES_SHOWN).map((name) => `"${name}"`);
  const more = names.length > shown.length ? ` and ${names.length - shown.length} more` : '';
  return `${guess}Choose with --${kind} from ${shown.join(', ')}${more}.`;
}

function noKubeconfig({ files }: Kubeconfig): KdevproxyError {
  const looked = files.length > 0 ? `there is no ${files.join(' and no ')}` : 'KUBECONFIG names no file';
  return new KdevproxyError('INVALID_KUBECONFIG', `no kubeconfig found: ${looked}`, {
    hint: 'Name one with --kubeconfig or KUBECONFIG, or try --sandbox for a local cluster.',
  });
}

/** The entry of that name, or an error that lists the others. */
export function chooseEntry(config: Kubeconfig, kind: EntryKind, name: string): Entry {
  const entry = config.entries[kind].get(name);
  if (entry) return entry;
  if (config.found.length === 0) throw noKubeconfig(config);
  throw new KdevproxyError(
    kind === 'context' ? 'UNKNOWN_CONTEXT' : 'INVALID_KUBECONFIG',
    `the ${kind} "${name}" does not exist in ${config.found.join(' or ')}`,
    { hint: choices(config, kind, name) },
  );
}

/** For when neither a context nor a flag names a server. There is no default one. */
export function nothingChosen(config: Kubeconfig): KdevproxyError {
  if (config.found.length === 0) return noKubeconfig(config);
  const problem = config.entries.context.size > 0 ? 'no current-context is set' : 'no context is defined';
  return new KdevproxyError('INVALID_KUBECONFIG', `${problem} in ${config.found.join(' or ')}`, {
    hint: choices(config, 'context'),
  });
}
