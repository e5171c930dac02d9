import type { WarningEntry } from '../protocol.js';
import { recall, remember } from './address.js';
import { button, byId, type Child, element, fill, keepingFocus } from './dom.js';
import { clockTime } from './words.js';

const dismissed = () => recall('dismissed').split(',').filter(Boolean);

/** By a warning's id. They outlive each drawing, so that they keep the focus. */
let buttons = new Map<number, Child[]>();

/** Those that still hold come first, and among them the newest. */
export function drawWarnings(
  warnings: () => readonly WarningEntry[],
  showOnly: (object: string) => void,
): void {
  function dismiss(id: number): void {
    remember({ dismissed: [...dismissed(), id].join() });
    drawWarnings(warnings, showOnly);
  }
  const buttonsOf = ({ id, object }: WarningEntry) =>
    buttons.get(id) ?? [
      object !== '' && button('Show its calls', () => showOnly(object)),
      button('Dismiss', () => dismiss(id)),
    ];
  const itemOf = ({ id, time, text, pastSince }: WarningEntry) =>
    element(
      'li',
      pastSince ? 'past' : '',
      element('time', '', clockTime(time)),
      element(
        'span',
        '',
        pastSince && element('b', '', `Past, since ${clockTime(pastSince).slice(0, -4)}: `),
        text,
      ),
      ...buttons.get(id)!,
    );
  const shown = warnings()
    .filter(({ id }) => !dismissed().includes(String(id)))
    .toSorted((a, b) => Number(!b.pastSince) - Number(!a.pastSince) || b.id - a.id);
  buttons = new Map(shown.map((warning) => [warning.id, buttonsOf(warning)]));
  keepingFocus(() => fill(byId('warnings', HTMLElement), ...shown.map(itemOf)));
}
