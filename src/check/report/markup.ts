import { printable } from '../../base/logger.js';

/** Text for HTML or XML, in an element or an attribute. */
export const escaped = (text: string): string =>
  printable(text.toWellFormed())
    .replace(/[\uFFFE\uFFFF]/g, '\uFFFD')
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
