import { dirname } from 'node:path';
import { KdevproxyError } from '../base/errors.js';
import { ignore } from '../base/ignore.js';
import { shellWord } from '../base/logger.js';
import { draftProjectFile, initProject } from '../project/settings-file.js';
import type { Invocation } from './command.js';
import { configPath, readConfigFile } from './config-file.js';
import { findConfigFile } from './config-search.js';
import { limitsOf } from './project-file.js';
import { chooser } from './questions.js';

/** The nearest file is the one that is read, so a new one would switch off the limits of one further up. */
async function refuseToHideLimits(): Promise<void> {
  const above = findConfigFile('.', ignore);
  if (!above || dirname(above) === '.') return;
  const limits = Object.keys(limitsOf(await readConfigFile(above), {}));
  if (limits.length === 0) return;
  throw new KdevproxyError('INVALID_FILE', `a new file here would hide ${limits.join(', ')} in ${above}`, {
    hint: 'Edit that one, or write the new one with `kdevproxy init --config kdevproxy.yaml` and copy them into it.',
  });
}

export default async function init({
  operator: folder = '.',
  config,
  own,
  settings,
  terminal,
}: Invocation): Promise<number> {
  const options = { file: configPath(config), choose: chooser(terminal) };
  if (own.print) {
    process.stdout.write((await draftProjectFile(folder, options)).text);
    return 0;
  }
  if (!config) await refuseToHideLimits();
  await initProject(folder, options);
  settings.logger.info(`wrote ${options.file}`);
  settings.logger.info(`next: kdevproxy run --sandbox ${shellWord(folder)}`);
  return 0;
}
