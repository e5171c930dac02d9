import { printable } from '../../../base/logger.js';

export type Child = Node | string | false | undefined;

/** Changes the page. If that costs an element its focus, it gets it back, or else the pane that held it does. */
export function keepingFocus(change: () => void): void {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLElement) || focused === document.body) return change();
  const heirs = [focused, focused.closest('#detail'), byId('scroller', HTMLElement)];
  change();
  const heir = heirs.find((each) => each?.isConnected && !each.closest('[hidden]'));
  if (heir instanceof HTMLElement && heir !== document.activeElement) heir.focus({ preventScroll: true });
}

/** The one way for text to get into the page. Control characters other than line ends and tabs are spelled out. */
export function fill<Parent extends Element>(parent: Parent, ...children: Child[]): Parent {
  const present = children.filter((child) => child !== false && child !== undefined);
  parent.replaceChildren(
    ...present.map((child) => (typeof child === 'string' ? child.replace(/[^\n\t]+/g, printable) : child)),
  );
  return parent;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const created = document.createElement(tag);
  if (className) created.className = className;
  return fill(created, ...children);
}

export function button(label: string, onClick: () => void): HTMLButtonElement {
  const created = element('button', '', label);
  created.addEventListener('click', onClick);
  return created;
}

export function byId<Type extends HTMLElement>(id: string, type: new () => Type): Type {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`index.html lacks #${id}`);
}
