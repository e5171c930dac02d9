import type { Call } from '../../../kube/call.js';
import type { WriteDiff } from '../../../kube/change.js';

const NAMED_FIELDS = 8;
const SHORT_PATH = 28;

const CLOCK = new Intl.DateTimeFormat('en-GB', {
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  fractionalSecondDigits: 3,
});

export const clockTime = (time: string): string => CLOCK.format(new Date(time));

export const number = (value: number): string => value.toLocaleString('en');

export const counted = (count: number, noun: string): string =>
  `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function size(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1000).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** As kubectl spells it: `deployments.apps/status`. */
export function resourceOf({
  group,
  resource,
  subresource,
}: Pick<Call, 'group' | 'resource' | 'subresource'>): string {
  return resource && `${[resource, group].filter(Boolean).join('.')}${subresource && `/${subresource}`}`;
}

/** `deployments/status`, without the group. */
export const shortResourceOf = (call: Call): string => resourceOf({ ...call, group: '' });

export const tagsOf = ({ dryRun, cached }: Call): string[] => [
  ...(dryRun ? ['dry run'] : []),
  ...(cached ? ['warm'] : []),
];

/** `default/web`, `default/*` for a whole namespace, or the path of what is no resource. */
export function objectOf({ resource, namespace, name, path }: Call): string {
  if (!resource) return path;
  return `${namespace && resource !== 'namespaces' ? `${namespace}/` : ''}${name || '*'}`;
}

export const statusOf = ({ status }: Call): string => String(status || 'none');

export function selectorsOf({ query }: Call): string {
  const parameters = new URLSearchParams(query);
  return [parameters.get('labelSelector'), parameters.get('fieldSelector')].filter(Boolean).join(', ');
}

/** Splits a field's path after each dot that is not within brackets. */
export const stepsOf = (path: string): string[] => path.split(/(?<=\.)(?![^[]*\])/);

/** The end of a long path says more than its start. */
function shortPath(path: string): string {
  const steps = stepsOf(path);
  return path.length > SHORT_PATH && steps.length > 2 ? `…${steps.slice(-2).join('')}` : path;
}

/** A few words on what a write did. */
export function gistOf(diff: WriteDiff | undefined): string {
  if (!diff || 'note' in diff) return '';
  if (diff.isNew) return 'new object';
  const paths = diff.changes.slice(0, NAMED_FIELDS).map(({ path }) => shortPath(path));
  return paths.join(', ') || 'no change';
}
