import { printable } from '../base/logger.js';
import { askForClusters } from '../session/queries.js';
import type { Invocation } from './command.js';
import { joinWhatRuns } from './join.js';
import { stopSignal } from './signals.js';
import { formatTable } from './table.js';

export default async function clusters(invocation: Invocation): Promise<number> {
  const { own, terminal } = invocation;
  const settings = await joinWhatRuns(invocation);
  const found = await askForClusters({ ...settings, signal: stopSignal() }, terminal);
  const rows = found.map(({ name, id, state, internal }) => [
    name,
    id,
    state,
    internal ? '(management)' : '',
  ]);
  process.stdout.write(
    own.json ? `${printable(JSON.stringify(found))}\n` : formatTable([['NAME', 'ID', 'STATE', ''], ...rows]),
  );
  return 0;
}
