import { shellWord } from '../base/logger.js';
import { initProject, projectFileText } from '../project/settings-file.js';
import type { Invocation } from './command.js';
import { configPath } from './config-file.js';
import { chooser } from './questions.js';

export default async function init({
  operator: folder = '.',
  config,
  own,
  settings,
  terminal,
}: Invocation): Promise<number> {
  const options = { file: configPath(config), choose: chooser(terminal) };
  if (own.print) {
    process.stdout.write(await projectFileText(folder, options));
    return 0;
  }
  await initProject(folder, options);
  settings.logger.info(`wrote ${options.file}`);
  settings.logger.info(`next: kdevproxy run --sandbox ${shellWord(folder)}`);
  return 0;
}
