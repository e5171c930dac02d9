import { ignore } from './ignore.js';

/** Fields accompany the message in the JSON log; the text log shows the message alone. */
export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

/** Where messages go. winston and `console` both fit. */
export interface Logger {
  debug(message: string, fields?: LogFields): void;
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
  error(message: string, fields?: LogFields): void;
  /** Lets hot paths skip building debug lines. Without it they are always built. */
  isDebugEnabled?(): boolean;
}

export type Level = 'debug' | 'info' | 'warn' | 'error';

/** A logger whose method for each level comes from `at`. */
export const loggerOf = (at: (level: Level) => Logger['info']): Logger => ({
  debug: at('debug'),
  info: at('info'),
  warn: at('warn'),
  error: at('error'),
});

export const silentLogger: Logger = { ...loggerOf(() => ignore), isDebugEnabled: () => false };

/** One character as JSON and YAML escape it. */
export const unicodeEscape = (character: string): string =>
  `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Makes control and direction-changing characters visible, so that text cannot drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, unicodeEscape);
}

/** Gives a `warn` that passes over what it has said before. */
export function onceEach(logger: Logger): (message: string) => void {
  const said = new Set<string>();
  return (message) => {
    if (!said.has(message)) logger.warn(message);
    said.add(message);
  };
}

/** Quotes a word for a line that the user pastes into a shell. */
export const shellQuoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** The same, with quotes only where they are needed. */
export const shellWord = (word: string): string => (/^[\w./-]+$/.test(word) ? word : shellQuoted(word));
