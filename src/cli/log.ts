import { styleText } from 'node:util';
import winston from 'winston';
import { ignore } from '../base/ignore.js';
import { type Logger, loggerOf, printable } from '../base/logger.js';

const { format, transports } = winston;
const { levels } = winston.config.npm;

const LABELS: Readonly<Record<string, { text: string; colour: 'red' | 'yellow' | 'gray' }>> = {
  error: { text: 'error: ', colour: 'red' },
  warn: { text: 'warning: ', colour: 'yellow' },
  debug: { text: 'debug: ', colour: 'gray' },
};

function textFormat(): winston.Logform.Format {
  const useColour = process.stderr.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  const paint = (colour: Parameters<typeof styleText>[0], text: string) =>
    useColour ? styleText(colour, text, { validateStream: false }) : text;
  return format.printf(({ level, message }) => {
    const label = LABELS[level];
    return `${paint('cyan', 'kdevproxy:')} ${label ? paint(label.colour, label.text) : ''}${printable(String(message))}`;
  });
}

/** JSON leaves some control characters as they are. `printable` escapes them in a way that JSON reads. */
const jsonFormat = () =>
  format.printf(({ level, message, ...fields }) =>
    printable(JSON.stringify({ time: new Date().toISOString(), level, message, ...fields })),
  );

/** Everything goes to stderr: stdout belongs to the child or to the result. */
export function createLogger(level = 'info', formatName = 'text'): Logger {
  const logger = winston.createLogger({
    level,
    format: formatName === 'json' ? jsonFormat() : textFormat(),
    // oxlint-disable-next-line typescript/no-unsafe-class-instance-assignment -- winston types it by interface
    transports: [new transports.Stream({ stream: process.stderr })],
  });
  // Given a message and fields apart, winston would treat a `%d` in the message as a placeholder.
  const at = (name: string): Logger['info'] =>
    levels[name]! <= levels[level]!
      ? (message, fields) => logger.log({ ...fields, level: name, message })
      : ignore;
  return { ...loggerOf(at), isDebugEnabled: () => level === 'debug' };
}
