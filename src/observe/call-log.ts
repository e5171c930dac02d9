import { type LogFields, type Logger, printable } from '../base/logger.js';
import type { WatchFailure } from '../kube/call.js';
import { describeObject } from '../kube/request-info.js';
import type { Observation } from './observation.js';

function formatDuration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)}ms` : `${(ms / 1000).toFixed(1)}s`;
}

function lineOf(seen: Observation): string {
  const { context, verb, method, status, durationMs, dryRun, cached, error, caller } = seen.call;
  const outcome = `${status || 'no answer'} ${formatDuration(durationMs)}`;
  const remarks = `${dryRun ? ' (dry run)' : ''}${cached ? ' (warm)' : ''}${seen.isAlarming ? `: ${error}` : ''}`;
  return `${context} ${verb || method} ${describeObject(seen.info)} ${outcome}${remarks}${caller && ` [${caller}]`}`;
}

/** The JSON log has a time of its own. */
function fieldsOf({ call }: Observation): LogFields {
  return Object.fromEntries(Object.entries(call).filter(([name, value]) => name !== 'time' && value !== ''));
}

export const logsEveryCall = (logger: Logger): boolean => logger.isDebugEnabled?.() ?? true;

/** One line for each write and each failure. Reads, Lease renewals and failures that need no word are for the debug level. */
export function logCall(logger: Logger, seen: Observation, isExplained: boolean): void {
  const isNotable = (seen.failed || seen.kind === 'write') && !isExplained;
  const level = seen.isAlarming ? 'warn' : isNotable ? 'info' : 'debug';
  if (level !== 'debug' || logsEveryCall(logger)) logger[level](printable(lineOf(seen)), fieldsOf(seen));
}

export function logWatchFailure(logger: Logger, seen: Observation, { status, error }: WatchFailure): void {
  const { context, caller } = seen.call;
  const line = `${context} watch ${describeObject(seen.info)} ended with ${status}: ${error}${caller && ` [${caller}]`}`;
  // A watch that has expired is routine: the client lists again.
  logger[status === 410 ? 'info' : 'warn'](printable(line), { ...fieldsOf(seen), status, error });
}
