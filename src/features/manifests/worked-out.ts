import { explain, KdevproxyError } from '../../base/errors.js';

/** A command that names no manifests must not fail for the ones that we found, so their errors are warnings. */
export async function tolerating<T>(
  isWorkedOut: boolean,
  warn: (message: string) => void,
  step: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return await step();
  } catch (error) {
    if (!isWorkedOut || !(error instanceof KdevproxyError) || error.code === 'ABORTED') throw error;
    warn(`${explain(error)} The run goes on without it, and --no-detect does not look for it.`);
    return undefined;
  }
}
