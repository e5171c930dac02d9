import { shellWord } from '../base/logger.js';
import { initProject } from '../project/settings-file.js';
import { describeSettings } from '../project/settings.js';
import type { Invocation } from './command.js';

export default async function init({
  operator: folder = '.',
  config,
  settings,
}: Invocation): Promise<number> {
  const file = config ?? 'kdevproxy.yaml';
  const found = await initProject(folder, { file });
  settings.logger.info(`wrote ${file}: found ${describeSettings(found)}`);
  settings.logger.info(`next: kdevproxy run --sandbox ${shellWord(folder)}`);
  return 0;
}
