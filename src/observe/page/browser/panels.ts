import type { Call } from '../../../kube/call.js';
import type { UsedPermission } from '../../../kube/permission.js';
import type { ConnectionList, Setup } from '../protocol.js';
import { byId, type Child, element, fill, keepingFocus } from './dom.js';
import { clockTime, duration, number, resourceOf, selectorsOf, size } from './words.js';

const MAX_LISTED = 200;

export function drawSetup({ clusters, guards }: Setup): void {
  document.title = `${clusters.map(({ context }) => context).join(', ')} · kdevproxy`;
  document.body.classList.toggle('one-cluster', clusters.length === 1);
  const targets = clusters.map(({ context, server, namespace }) =>
    element(
      'li',
      '',
      element('b', '', context),
      element('code', '', server),
      element('span', 'faint', `namespace ${namespace}`),
    ),
  );
  fill(byId('clusters', HTMLElement), ...targets);
  const active = guards.map((guard) => element('li', 'guard', guard));
  fill(
    byId('guards', HTMLElement),
    ...active,
    guards.length === 0 && element('li', 'unguarded', 'No guards: writes are real'),
  );
}

/** The heading is kept, since it may have the focus. */
function drawList(id: string, title: string, count: number, items: readonly Child[][]): void {
  const panel = byId(id, HTMLElement);
  const heading = panel.querySelector('summary') ?? panel.appendChild(element('summary', ''));
  const list = panel.querySelector('ul') ?? panel.appendChild(element('ul', ''));
  fill(heading, `${title} `, element('span', 'tag', number(count)));
  const shown = items.slice(0, MAX_LISTED).map((parts) => element('li', '', ...parts));
  const rest = items.length - shown.length;
  fill(
    list,
    ...shown,
    rest > 0 && element('li', 'faint', `and ${number(rest)} more`),
    count === 0 && element('li', 'faint', 'None'),
  );
}

export function drawWatches(watches: readonly Call[]): void {
  const items = watches.map((call) => {
    const scope = [call.namespace && `in ${call.namespace}`, selectorsOf(call) || call.name]
      .filter(Boolean)
      .join(', ');
    return [
      element('span', '', resourceOf(call), element('span', 'faint', ` ${scope}`)),
      element(
        'span',
        'faint',
        element('span', 'cluster', `${call.context} `),
        `since ${clockTime(call.time).slice(0, -4)}`,
      ),
    ];
  });
  drawList('watches', 'Open watches', watches.length, items);
}

export function drawConnections({ count, rows }: ConnectionList): void {
  const items = rows.map(({ time, direction, destination, ledTo, bytes, durationMs, error }) => {
    const ending = durationMs === undefined ? 'open' : duration(durationMs);
    return [
      element(
        'span',
        '',
        element('span', 'faint', `${direction} `),
        destination,
        ledTo && element('small', 'faint', `to ${ledTo}`),
        error && element('small', 'failure', error),
      ),
      element(
        'span',
        'faint',
        `${clockTime(time).slice(0, -4)}, ${bytes ? ending : 'refused'}`,
        bytes && element('small', '', `${size(bytes.sent)} sent, ${size(bytes.received)} back`),
      ),
    ];
  });
  drawList('connections', 'Connections', count, items);
  byId('connections', HTMLElement).hidden = false;
}

export function drawPermissions(permissions: readonly UsedPermission[]): void {
  const rules = new Map<string, { name: string; namespace: string; verbs: Set<string> }>();
  for (const { verb, group, resource, namespace } of permissions) {
    const [plural = '', subresource = ''] = resource.split('/');
    const name = resourceOf({ group, resource: plural, subresource }) || resource;
    const key = `${name} ${namespace}`;
    rules.set(key, { name, namespace, verbs: (rules.get(key)?.verbs ?? new Set<string>()).add(verb) });
  }
  const items = [...rules]
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([, { name, namespace, verbs }]) => [
      element('span', '', name, element('span', 'faint', namespace && ` in ${namespace}`)),
      element('span', 'verbs', [...verbs].toSorted().join(', ')),
    ]);
  drawList('permissions', 'Permissions used', permissions.length, items);
}

const NEW_ADDRESS =
  'What you see is no longer updated. Each start of kdevproxy has a new address: open the one that it prints.';

const CONNECTIONS = {
  live: ['Live', ''],
  silent: [
    'Not answering',
    'kdevproxy is suspended or stuck. If you pressed Ctrl-Z, run fg in its terminal.',
  ],
  lost: ['Disconnected', NEW_ADDRESS],
  ended: ['The proxy has stopped', NEW_ADDRESS],
};

export function drawConnection(state: keyof typeof CONNECTIONS): void {
  const status = byId('connection', HTMLElement);
  if (status.className === state) return;
  const [text, advice] = CONNECTIONS[state];
  fill(status, text).className = state;
  fill(byId('stale', HTMLElement), advice).hidden = state === 'live';
  keepingFocus(() => {
    for (const id of ['plots', 'watches']) byId(id, HTMLElement).hidden = state !== 'live';
  });
}
