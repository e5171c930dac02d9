/** A logger that keeps what it is told. Debug messages are dropped unless they are asked for. */
export function keptLog({ debug = false } = {}) {
  const lines: string[] = [];
  /** Errors too. */
  const warnings: string[] = [];
  /** As `level message`. */
  const levelled: string[] = [];
  /** Messages, and their fields as JSON. */
  const everything: string[] = [];
  const at = (level: string) => (message: string, fields?: object) => {
    lines.push(message);
    if (level === 'warn' || level === 'error') warnings.push(message);
    levelled.push(`${level} ${message}`);
    everything.push(message, JSON.stringify(fields ?? {}));
  };
  const logger = {
    debug: debug ? at('debug') : () => {},
    info: at('info'),
    warn: at('warn'),
    error: at('error'),
    isDebugEnabled: () => debug,
  };
  /** Levelled lines without durations, which differ from run to run. */
  const matching = (pattern: RegExp) =>
    levelled.filter((line) => pattern.test(line)).map((line) => line.replace(/ (\d+ms|\d+\.\ds)\b/, ' TIME'));
  return { logger, lines, warnings, levelled, everything, matching };
}
