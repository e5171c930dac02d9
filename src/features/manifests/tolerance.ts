import { explain, KdevproxyError } from '../../base/errors.js';
import { onceEach } from '../../base/logger.js';
import type { Run } from '../feature.js';
import type { SetupOptions } from './options.js';

type Part = 'crds' | 'webhooks' | 'own';

/** A command that names no manifests must not fail for the ones that we found, so their errors are warnings. */
export interface Tolerance {
  /** Says each thing once. */
  readonly warn: (message: string) => void;
  covers(part: Part): boolean;
  /** Gives nothing for a failure that is tolerated. */
  of<T>(part: Part, step: () => Promise<T>, isQuiet?: boolean): Promise<T | undefined>;
}

export function toleranceFor({ installCrds }: SetupOptions, { workedOut, logger }: Run): Tolerance {
  const warn = onceEach(logger);
  // `init` writes down what we found, with `installCrds: sandbox`, and its file has to mean the same as none.
  const covers = (part: Part) =>
    part === 'own' || installCrds === 'sandbox' || (workedOut.has(part) && !(part === 'crds' && installCrds));
  return {
    warn,
    covers,
    async of(part, step, isQuiet) {
      try {
        return await step();
      } catch (error) {
        if (!covers(part) || !(error instanceof KdevproxyError) || error.code === 'ABORTED') throw error;
        const way = part === 'own' || workedOut.has(part) ? ', and --no-detect does not look for it' : '';
        if (!isQuiet) warn(`${explain(error)} The run goes on without it${way}.`);
        return undefined;
      }
    },
  };
}
