import type { CallEntry, Update } from '../protocol.js';
import { Timeline } from '../timeline.js';
import { recall, remember } from './address.js';
import { CallList } from './call-list.js';
import { Detail } from './detail.js';
import { byId, fill } from './dom.js';
import { Filters } from './filters.js';
import { listenForKeys } from './keys.js';
import { drawConnection, drawConnections, drawPermissions, drawSetup, drawWatches } from './panels.js';
import { drawPlots } from './plots.js';
import type { RowEntry } from './row.js';
import { drawWarnings } from './warnings.js';
import { counted, number } from './words.js';

const REST_FACTOR = 4;
/** An update comes every second, also when nothing happens. */
const SILENCE_MS = 3000;

const timeline = new Timeline();
let callCount = 0;
let isUpdateDue = false;
let restUntil = 0;

const diffOf = (callId: number) => timeline.diffOf(callId);
const isCall = (entry: RowEntry): entry is CallEntry => entry.type === 'call';

const findCall = (callId: number) =>
  timeline
    .rows()
    .filter(isCall)
    .find(({ call }) => call.id === callId);

function drawCounts(matching: number, kept: number): void {
  const forgotten = callCount > kept ? ` kept, of ${number(callCount)} so far` : '';
  fill(
    byId('count', HTMLElement),
    `${filters.areSet ? `${number(matching)} of ` : ''}${counted(kept, 'call')}${forgotten}`,
  );
  const empty = kept > 0 ? 'No call matches the filters.' : 'No calls yet. They appear here as they happen.';
  fill(byId('no-rows', HTMLElement), empty).hidden = matching > 0;
}

/** Marks pass every filter. */
function filteredEntries(): RowEntry[] {
  const passes = filters.test(diffOf);
  const all = timeline.rows();
  const matching = all.filter((entry) => !isCall(entry) || passes(entry));
  drawCounts(matching.filter(isCall).length, all.filter(isCall).length);
  return matching;
}

const filters: Filters = new Filters(() => list.restart());
const list: CallList = new CallList({
  entries: filteredEntries,
  diffOf,
  onSelect(entry) {
    remember({ call: String(entry?.call.id ?? '') });
    detail.show(entry, entry && diffOf(entry.call.id));
  },
});
const detail = new Detail({
  close: () => list.resume(),
  select: (entry) => list.reveal(entry),
  find: findCall,
});

function showCallsOf(object: string): void {
  filters.showOnly(object);
  list.resume();
}

const redrawWarnings = () => drawWarnings(() => timeline.warnings(), showCallsOf);

/** Goes back to the call that the URL has open. */
function restoreList(): void {
  const selected = findCall(Number(recall('call')));
  list.resume();
  if (selected) list.reveal(selected);
}

/** Under a flood, drawing takes a fifth of the time at most. A hidden tab gets no frames and draws nothing. */
function updateListSoon(): void {
  if (isUpdateDue) return;
  isUpdateDue = true;
  const update = () => {
    const start = performance.now();
    isUpdateDue = false;
    list.update();
    restUntil = performance.now() + REST_FACTOR * (performance.now() - start);
  };
  setTimeout(() => requestAnimationFrame(update), restUntil - performance.now());
}

function apply(update: Update): void {
  const { setup, entries, traffic, watches, permissions, connections } = update;
  callCount = update.callCount;
  if (setup) drawSetup(setup);
  for (const entry of entries) {
    timeline.add(entry);
    if (entry.type === 'call') filters.learn(entry);
  }
  if (setup) restoreList();
  else if (entries.length > 0) updateListSoon();
  detail.update(diffOf);
  if (entries.some(({ type }) => type === 'warning')) redrawWarnings();
  if (traffic) drawPlots(traffic);
  if (connections?.count) drawConnections(connections);
  if (watches) drawWatches(watches);
  if (permissions) drawPermissions(permissions);
}

const events = new EventSource(`events${location.search}`);
let silence: number | undefined;
events.addEventListener('message', ({ data }: MessageEvent<string>) => {
  drawConnection('live');
  // oxlint-disable-next-line typescript/no-unsafe-argument -- the server is built from the same protocol.ts
  apply(JSON.parse(data));
  clearTimeout(silence);
  silence = setTimeout(
    () => drawConnection(events.readyState === events.OPEN ? 'silent' : 'lost'),
    SILENCE_MS,
  );
});
events.addEventListener('error', () => {
  // Where many pages are open, the server ends each answer at once, and the browser asks again.
  if (byId('connection', HTMLElement).className !== 'live') drawConnection('lost');
});
events.addEventListener('end', () => {
  events.close();
  clearTimeout(silence);
  drawConnection('ended');
});
addEventListener('hashchange', () => {
  filters.recall();
  restoreList();
  redrawWarnings();
});
listenForKeys(list, filters);
