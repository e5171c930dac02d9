import { stripVTControlCharacters } from 'node:util';
import { invalidOption } from '../base/errors.js';
import type { Logger } from '../base/logger.js';
import { type Evidence, launchTest } from '../session/test-run.js';
import { programOptions, withEntryOfPath } from './child-hooks.js';
import type { Invocation } from './command.js';
import { confirmForCommand } from './last-cluster.js';
import { runOnce } from './run-once.js';
import { withGroupSignals } from './signals.js';
import { settingsOfOperator } from './unasked-changes.js';

const SHOWN_LINES = 50;
const SHOWN_CALLS = 15;

function show({ exits, output, failedCalls }: Evidence, logger: Logger): void {
  const list = (heading: string, lines: readonly string[]) => {
    if (lines.length > 0) for (const line of [heading, ...lines]) logger.error(line);
  };
  const lines = stripVTControlCharacters(output).replaceAll('\t', '  ').split(/\r?\n/).filter(Boolean);
  list(
    "the operator's last output:",
    lines.slice(-SHOWN_LINES).map((line) => `  ${line}`),
  );
  const calls = new Set(
    failedCalls.map(({ verb, path, status, error }) => `  ${verb} ${path} ${status || 'no answer'} ${error}`),
  );
  list("the operator's last failed calls:", [...calls].slice(-SHOWN_CALLS));
  if (exits.length > 0)
    logger.error(
      `the test fails, because the operator ended ${exits.length === 1 ? 'once' : `${exits.length} times`}`,
    );
}

export default async function test(given: Invocation): Promise<number> {
  const invocation = withEntryOfPath(given);
  const { operator, rest } = invocation;
  if (rest.length === 0 || operator === '')
    throw invalidOption('test needs a command after --', 'Try `kdevproxy test . -- kubectl kuttl test`.');
  const settings = await settingsOfOperator(invocation);
  const program = programOptions({ ...invocation, rest: [] });
  return withGroupSignals((signals) =>
    runOnce({ ...invocation, settings }, signals, async (options, hooks) => {
      await confirmForCommand(invocation, options.signal);
      const onFailure = (evidence: Evidence) => show(evidence, options.logger!);
      return launchTest(operator, rest, { ...options, ...program }, { ...hooks, onFailure });
    }),
  );
}
