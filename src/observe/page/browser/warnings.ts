import type { WarningEntry } from '../protocol.js';
import { recall, remember } from './address.js';
import { button, byId, element, fill } from './dom.js';
import { clockTime } from './words.js';

const dismissed = () => recall('dismissed').split(',').filter(Boolean);

/** Those that still hold come first, and among them the newest. */
export function drawWarnings(warnings: readonly WarningEntry[], showOnly: (object: string) => void): void {
  function dismiss(id: number): void {
    remember({ dismissed: [...dismissed(), id].join() });
    drawWarnings(warnings, showOnly);
    byId('scroller', HTMLElement).focus();
  }
  const items = warnings
    .filter(({ id }) => !dismissed().includes(String(id)))
    .toSorted((a, b) => Number(!b.pastSince) - Number(!a.pastSince) || b.id - a.id)
    .map(({ id, time, text, object, pastSince }) =>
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
        object !== '' && button('Show its calls', () => showOnly(object)),
        button('Dismiss', () => dismiss(id)),
      ),
    );
  fill(byId('warnings', HTMLElement), ...items);
}
