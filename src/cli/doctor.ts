import { printable } from '../base/logger.js';
import { type Check, runChecks } from '../session/doctor/doctor.js';
import type { Invocation } from './command.js';
import { joinWhatRuns } from './join.js';
import { stopSignal } from './signals.js';

const print = (line: string) => process.stdout.write(`${printable(line)}\n`);

/** Prints each check when it is done, so that the user sees which step is the slow one. */
function checkPrinter(): (check: Check) => void {
  let heading = '';
  return ({ context, name, status, detail, remedy }) => {
    if (context !== heading) print((heading = context));
    const start = `  ${status.padEnd(8)} ${name.padEnd(9)} `;
    print(start + detail);
    if (remedy) print(' '.repeat(start.length) + remedy);
  };
}

export default async function doctor(invocation: Invocation): Promise<number> {
  const { own, terminal } = invocation;
  const options = { ...(await joinWhatRuns(invocation)), signal: stopSignal() };
  const diagnosis = await runChecks(options, own.json ? undefined : checkPrinter(), terminal);
  if (own.json) print(JSON.stringify(diagnosis));
  return diagnosis.ok ? 0 : 1;
}
