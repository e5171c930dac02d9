import { watchFile } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { explain } from '../base/errors.js';
import type { Sandbox } from '../session/sandbox.js';
import type { Invocation } from './command.js';
import { readConfigFile } from './config-file.js';
import { mergeSettings } from './settings.js';

const LOOK_MS = 100;

/** Gives our own sandbox the file's `pods` rules at each save, for as long as the command runs. */
export function followPodRules(
  sandbox: Pick<Sandbox, 'setPods'> | undefined,
  invocation: Invocation,
  onChange?: (pods: Invocation['settings']['pods']) => void,
): void {
  const { config, settings } = invocation;
  if (!sandbox || !config) return;
  const { logger } = settings;
  let current = settings.pods;

  async function reload(path: string): Promise<void> {
    const { pods } = mergeSettings(await readConfigFile(path), {}, 'always');
    if (isDeepStrictEqual(pods, current)) return;
    sandbox?.setPods(pods);
    current = pods;
    logger.info(`the pods rules of ${path} are in force`);
    onChange?.(pods);
  }

  // An editor may empty or remove the file just before it writes it.
  watchFile(config, { interval: LOOK_MS, persistent: false }, ({ size }) => {
    if (size > 0)
      reload(config).catch((error: unknown) =>
        logger.error(`${explain(error)} The earlier pods rules stay.`),
      );
  });
}
