import { Lexer, type YAMLError } from 'yaml';

/**
 * kubectl's parser ignores indentation between quotes and between brackets, so files that work with it have
 * pasted lines at any margin there. The library has no option for that, hence its private names.
 */
export function lenientLexer(): Lexer {
  const lexer = new Lexer();
  for (const name of ['parseQuotedScalar', 'parseFlowCollection']) {
    const step: unknown = Reflect.get(lexer, name);
    if (typeof step !== 'function') continue;
    Reflect.set(lexer, name, function* (): Generator<string, unknown> {
      const margin: unknown = Reflect.get(lexer, 'indentNext');
      Reflect.set(lexer, 'indentNext', 0);
      const next: unknown = yield* Reflect.apply(step, lexer, []);
      Reflect.set(lexer, 'indentNext', margin);
      return next;
    });
  }
  return lexer;
}

/** It also takes a comment that touches the closing quote or bracket before it. */
export function isTolerated({ code, pos }: YAMLError, text: string): boolean {
  return code === 'MISSING_CHAR' && /^["'\]}]#$/.test(text.slice(pos[0] - 1, pos[0] + 1));
}
