import { parseYaml } from '../base/files/yaml.js';
import { CONFIG_FILE } from './config-file.js';
import { createLogger } from './log.js';
import { parseCommandLine } from './parse.js';

export { main } from './main.js';

/** Runs the libraries that every start uses, with no effect, so that the build can keep their bytecode. */
export async function rehearse(): Promise<void> {
  const line = await parseCommandLine(['serve', '--port=0']);
  await line?.command.load();
  createLogger();
  parseYaml('# text\nlist:\n  - key: text\n    flow: { "key": ["text"] }\n', 'sample', CONFIG_FILE);
}
