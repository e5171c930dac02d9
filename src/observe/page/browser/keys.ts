import type { CallList } from './call-list.js';
import type { Filters } from './filters.js';

const PAGE_STEPS = 20;

const LETTER_STEPS: Readonly<Record<string, number>> = { j: 1, k: -1 };
const ARROW_STEPS: Readonly<Record<string, number>> = {
  ArrowDown: 1,
  ArrowUp: -1,
  PageDown: PAGE_STEPS,
  PageUp: -PAGE_STEPS,
  End: Infinity,
  Home: -Infinity,
};

function actionOf(
  { key, target }: KeyboardEvent,
  list: CallList,
  filters: Filters,
): (() => void) | undefined {
  if (key === 'Escape') {
    return () => {
      if (target instanceof HTMLInputElement) filters.clearText();
      if (target instanceof Element && target.closest('#filters')) list.focus();
      list.resume();
    };
  }
  if (target instanceof HTMLSelectElement) return undefined;
  if (target instanceof HTMLInputElement)
    return key === 'Enter' || key === 'ArrowDown' ? () => list.move(Infinity) : undefined;
  if (key === '/') return () => filters.focus();
  if (key === 'f') return () => list.toggleFollowing();
  // At the side, the arrows scroll a long diff.
  const isAside = target instanceof Element && target.closest('aside');
  const steps = LETTER_STEPS[key] ?? (isAside ? undefined : ARROW_STEPS[key]);
  return steps ? () => list.move(steps) : undefined;
}

export function listenForKeys(list: CallList, filters: Filters): void {
  document.addEventListener('keydown', (event) => {
    const action =
      event.ctrlKey || event.metaKey || event.altKey ? undefined : actionOf(event, list, filters);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
