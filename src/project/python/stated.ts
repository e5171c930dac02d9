import { basename, join } from 'node:path';
import type { Mention } from '../survey/statement.js';
import type { Tree } from '../survey/tree.js';

/** Those of a sidecar or a helper script are not the operator's. */
const BESIDE = /^(sidecars?|scripts?|tools?|utils?|examples?)$/;

/** What a command starts, with an image's paths turned into the project's. Nothing if a part is not here. */
export function pythonStartOf(mention: Mention | undefined, folder: string, tree: Tree) {
  if (!mention?.python) return undefined;
  const { kopf, files, module } = mention.python;
  const sources = tree.filesIn(
    tree.folders(folder, (name) => BESIDE.test(name)),
    /\.py$/,
  );
  if (module) {
    const path = `/${module.replaceAll('.', '/')}`;
    const isHere = sources.some(
      (file) => file.endsWith(`${path}.py`) || file.slice(folder.length).includes(`${path}/`),
    );
    return isHere ? { kopf, module } : undefined;
  }
  const found = files.flatMap((named) => {
    const exact = join(mention.cwd, named);
    const namesakes = sources.filter((file) => basename(file) === basename(named));
    return sources.includes(exact) ? [exact] : namesakes.filter(() => namesakes.length === 1);
  });
  return found.length > 0 && found.length === files.length ? { kopf, files: found } : undefined;
}
