import { createInterface } from 'node:readline/promises';
import { abortedError } from '../base/errors.js';
import { printable } from '../base/logger.js';
import type { Terminal } from '../base/terminal.js';

/** The line that the user types. Ctrl-D and `signal` give up. */
export function ask(terminal: Terminal, lines: readonly string[], signal?: AbortSignal): Promise<string> {
  return terminal.lend(async () => {
    const reader = createInterface({ input: process.stdin, terminal: false, ...(signal && { signal }) });
    process.stderr.write(`${lines.map(printable).join('\n')} `);
    try {
      for await (const line of reader) return line.trim();
      throw abortedError(signal);
    } finally {
      reader.close();
    }
  });
}

/** Lets the user pick one of several, and gives its index. Nothing without a terminal. */
export function chooser(terminal: Terminal, signal?: AbortSignal) {
  async function choose(question: string, choices: readonly string[]): Promise<number> {
    const listed = choices.map((choice, index) => `  ${index + 1}. ${choice}`);
    const index =
      Number(await ask(terminal, [question, ...listed, `Type 1 to ${choices.length}:`], signal)) - 1;
    return index in choices ? index : choose(question, choices);
  }
  return terminal.canPrompt ? choose : undefined;
}
