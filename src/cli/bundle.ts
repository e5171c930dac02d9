import { parseYaml } from '../base/files/yaml.js';
import { silentLogger } from '../base/logger.js';
import { CONFIG_FILE } from './config-file.js';
import { createLogger } from './log.js';
import { parseCommandLine } from './parse.js';

export { main } from './main.js';

/** Runs what most starts use, with no effect, so that the build can keep its bytecode. `project` is only read. */
export async function rehearse(project: string): Promise<void> {
  for (const argv of [
    ['serve', '--port=0'],
    ['run', project],
  ])
    await (await parseCommandLine(argv))?.command.load();
  createLogger();
  parseYaml('# text\nlist:\n  - key: text\n    flow: { "key": ["text"] }\n', 'sample', CONFIG_FILE);
  const [{ localServingFiles }, { findingsFor }, { Survey }, { startWatcher }] = await Promise.all([
    import('../base/pki/authority.js'),
    import('../project/findings.js'),
    import('../project/survey/survey.js'),
    import('../runner/watcher/watcher.js'),
    import('../sandbox/open.js'),
    import('./run-restarting.js'),
  ]);
  await localServingFiles('rehearsal');
  (await findingsFor(project, new Survey({})))?.manifests();
  const scope = { roots: [{ path: project }], ignore: [], outputs: [] };
  await (await startWatcher({ ...scope, poll: false, logger: silentLogger, onChange() {} })).close();
}
