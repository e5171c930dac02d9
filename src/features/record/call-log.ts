import { type LogFields, type Logger, printable } from '../../base/logger.js';
import { describeObject } from '../../kube/request-info.js';
import type { Observation } from './observation.js';

/** Operators provoke these all the time, and their messages add nothing. 0 is a caller that left. */
const ROUTINE_FAILURES = new Set([0, 404, 409]);

const isAlarming = ({ call, failed }: Observation) => failed && !ROUTINE_FAILURES.has(call.status);

function formatDuration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)}ms` : `${(ms / 1000).toFixed(1)}s`;
}

function lineOf(seen: Observation): string {
  const { context, verb, method, status, durationMs, dryRun, error } = seen.call;
  const outcome = `${status || 'no answer'} ${formatDuration(durationMs)}${dryRun ? ' (dry run)' : ''}`;
  return `${context} ${verb || method} ${describeObject(seen.info)} ${outcome}${isAlarming(seen) ? `: ${error}` : ''}`;
}

/** The JSON log has a time of its own. */
function fieldsOf({ call }: Observation): LogFields {
  return Object.fromEntries(Object.entries(call).filter(([name, value]) => name !== 'time' && value !== ''));
}

export const logsEveryCall = (logger: Logger): boolean => logger.isDebugEnabled?.() ?? true;

/** One line for each write and each failure. Reads and Lease renewals are for the debug level. */
export function logCall(logger: Logger, seen: Observation): void {
  const level = isAlarming(seen) ? 'warn' : seen.failed || seen.kind === 'write' ? 'info' : 'debug';
  if (level !== 'debug' || logsEveryCall(logger)) logger[level](printable(lineOf(seen)), fieldsOf(seen));
}
