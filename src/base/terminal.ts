/** The user's terminal, which login plugins and ssh borrow to prompt. Without one, nothing prompts. */
export interface Terminal {
  /** False when stdin is no terminal, or a one-off command holds it. */
  readonly canPrompt: boolean;
  /** Runs `prompt` with our own keys off, one borrower at a time. */
  lend<T>(prompt: () => Promise<T>): Promise<T>;
}
