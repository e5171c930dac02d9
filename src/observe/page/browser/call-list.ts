import type { WriteDiff } from '../../../kube/change.js';
import type { CallEntry } from '../protocol.js';
import { byId, element, fill, keepingFocus } from './dom.js';
import { drawRow, type RowEntry } from './row.js';

/** So many rows are drawn at first, and so many more each time that earlier ones are asked for. */
const PAGE_ROWS = 400;

interface Row {
  readonly entry: RowEntry;
  readonly node: HTMLTableRowElement;
  diff: WriteDiff | undefined;
}

export interface CallSource {
  /** What passes the filters, oldest first. */
  entries(): RowEntry[];
  diffOf(callId: number): WriteDiff | undefined;
  onSelect(entry: CallEntry | undefined): void;
}

/** The table. It follows the newest call until the user scrolls up or selects one, and then holds still. */
export class CallList {
  readonly #source: CallSource;
  readonly #body = byId('rows', HTMLTableSectionElement);
  readonly #scroller = byId('scroller', HTMLElement);
  readonly #earlier = byId('earlier', HTMLButtonElement);
  readonly #follow = byId('follow', HTMLButtonElement);
  #rows: Row[] = [];
  #selected: CallEntry | undefined;
  #tabStop: HTMLElement | undefined;
  #following = true;
  #scrollTop = 0;

  constructor(source: CallSource) {
    this.#source = source;
    this.#follow.addEventListener('click', () => this.toggleFollowing());
    this.#earlier.addEventListener('click', () => this.#showEarlier());
    this.#scroller.addEventListener('scroll', () => this.#scrolled());
    this.#body.addEventListener('focusin', ({ target }) => {
      const entry = this.#rows.find(({ node }) => node === target)?.entry;
      if (entry?.type === 'call') this.select(entry);
    });
    new ResizeObserver(() =>
      this.#following ? this.#scrollToEnd() : this.#selectedRow?.scrollIntoView({ block: 'nearest' }),
    ).observe(this.#scroller);
  }

  get #selectedRow(): HTMLElement | undefined {
    return this.#rows.find(({ entry }) => entry === this.#selected)?.node;
  }

  /** Takes in new entries and diffs. */
  update(): void {
    const entries = this.#source.entries();
    if (this.#following) return this.restart(entries);
    // Rows that are being read stay, even if they have been forgotten since.
    const ids = new Map(entries.map((entry) => [entry.type === 'call' && entry.call.id, entry]));
    const isCurrent = (entry: RowEntry) =>
      entry.type !== 'call' || (ids.get(entry.call.id) ?? entry) === entry;
    const last = this.#rows.at(-1)?.entry.serial ?? 0;
    const room = Math.max(0, 2 * PAGE_ROWS - this.#rows.length);
    const newer = entries.filter(({ serial }) => serial > last).slice(0, room);
    this.#show([...this.#rows.map(({ entry }) => entry).filter(isCurrent), ...newer], entries);
  }

  /** Shows the newest rows, as after a change of filters. */
  restart(entries = this.#source.entries()): void {
    this.#show(entries.slice(-PAGE_ROWS), entries);
    this.#scrollToEnd();
  }

  focus(): void {
    this.#scroller.focus();
  }

  toggleFollowing(): void {
    if (this.#following) this.#setFollowing(false);
    else this.resume();
  }

  /** Closes the selected call and follows again. */
  resume(): void {
    // The focus would be lost with the row that has it.
    if (document.activeElement?.closest('#rows')) this.focus();
    this.#selected = undefined;
    this.#source.onSelect(undefined);
    this.#setFollowing(true);
  }

  select(entry: CallEntry): void {
    if (entry !== this.#selected) {
      this.#selected = entry;
      this.#source.onSelect(entry);
      this.#setFollowing(false);
    }
    this.#selectedRow?.focus();
  }

  /** Selects a call that may lie outside the rows that are drawn. */
  reveal(entry: CallEntry): void {
    const entries = this.#source.entries();
    const start = Math.max(0, entries.indexOf(entry) - PAGE_ROWS / 2);
    if (entries.includes(entry) && !this.#rows.some((row) => row.entry === entry))
      this.#show(entries.slice(start, start + PAGE_ROWS), entries);
    this.select(entry);
  }

  /** Goes through all calls that pass the filters, drawn or not. Without a selection, any step leads to the newest. */
  move(steps: number): void {
    const known = new Set([...this.#rows.map(({ entry }) => entry), ...this.#source.entries()]);
    const calls = [...known].filter((entry) => entry.type === 'call').toSorted((a, b) => a.serial - b.serial);
    const from = this.#selected ? calls.indexOf(this.#selected) : -1;
    const to = from < 0 ? calls.at(-1) : calls[Math.min(Math.max(from + steps, 0), calls.length - 1)];
    if (to) this.reveal(to);
  }

  #setFollowing(following: boolean): void {
    this.#following = following;
    this.update();
  }

  #showEarlier(): void {
    this.#following = false;
    const entries = this.#source.entries();
    const first = this.#rows[0];
    const earlier = entries.filter(({ serial }) => serial < (first?.entry.serial ?? 0)).slice(-PAGE_ROWS);
    this.#show([...earlier, ...this.#rows.map(({ entry }) => entry)], entries);
    first?.node.scrollIntoView({ block: 'center' });
  }

  #scrollToEnd(): void {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#scrollTop = this.#scroller.scrollTop;
  }

  #scrolled(): void {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < 4;
    const moved = scrollTop - this.#scrollTop;
    this.#scrollTop = scrollTop;
    if (this.#following && moved < 0 && !isAtEnd) this.#setFollowing(false);
    else if (!this.#following && moved > 0 && isAtEnd && !this.#selected) this.#setFollowing(true);
  }

  /** Rows that stay are not moved, so that they keep the focus and any selected text. */
  #show(shown: readonly RowEntry[], all: readonly RowEntry[]): void {
    const wanted = new Set(shown);
    keepingFocus(() => {
      for (const { entry, node } of this.#rows) if (!wanted.has(entry)) node.remove();
      this.#earlier.hidden = (all[0]?.serial ?? 0) >= (shown[0]?.serial ?? 0);
    });
    const drawn = new Map(this.#rows.map((row) => [row.entry, row]));
    let next = this.#body.firstElementChild;
    this.#rows = shown.map((entry) => {
      const row = drawn.get(entry) ?? { entry, node: element('tr', ''), diff: undefined };
      if (row.node === next) next = next.nextElementSibling;
      else this.#body.insertBefore(row.node, next);
      this.#draw(row);
      return row;
    });
    this.#moveTabStop();

    const last = shown.at(-1)?.serial ?? 0;
    this.#follow.ariaPressed = String(this.#following);
    fill(this.#follow, (all.at(-1)?.serial ?? 0) > last ? 'Follow ↓' : 'Follow');
  }

  #draw(row: Row): void {
    const { entry, node } = row;
    const diff = row.diff ?? (entry.type === 'call' ? this.#source.diffOf(entry.call.id) : undefined);
    if (!node.hasChildNodes() || diff !== row.diff) drawRow(node, entry, (row.diff = diff));
    const selected = String(entry === this.#selected);
    if (entry.type === 'call' && node.ariaSelected !== selected)
      Object.assign(node, { ariaSelected: selected, tabIndex: -1 });
  }

  /** Tab stops once in the table: at the selected call, or else the newest. */
  #moveTabStop(): void {
    if (this.#tabStop) this.#tabStop.tabIndex = -1;
    this.#tabStop = this.#selectedRow ?? this.#rows.findLast(({ entry }) => entry.type === 'call')?.node;
    if (this.#tabStop) this.#tabStop.tabIndex = 0;
  }
}
