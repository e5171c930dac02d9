/** What `work` gives, or nothing if it throws. For when the reason makes no difference. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
