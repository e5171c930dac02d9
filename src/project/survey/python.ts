import { basename, dirname, join } from 'node:path';
import { isWithin } from '../../base/files/walk.js';
import { KOPF_HANDLER } from '../python/command.js';
import { isPythonOperator, pythonPlan } from '../python/plan.js';
import { NEAR_FILES, PROJECT_FILES } from '../python/sources.js';
import { textOf } from '../sources.js';
import type { Candidate, Language } from './candidate.js';
import type { Mention } from './statement.js';
import type { Tree } from './tree.js';

/** Those of a sidecar or a helper script are not the operator's. */
const BESIDE = /^(sidecars?|scripts?|tools?|utils?|examples?)$/;

const foldersIn = (folder: string, tree: Tree) => tree.folders(folder, (name) => BESIDE.test(name));

/** What a command starts, with an image's paths turned into the project's. Nothing if a part is not here. */
function pythonStartOf(mention: Mention | undefined, folder: string, tree: Tree) {
  if (!mention?.python) return undefined;
  const { kopf, files, module } = mention.python;
  const sources = tree.filesIn(foldersIn(folder, tree), /\.py$/);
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

const handlersIn = (folders: readonly string[], tree: Tree, limit?: number) =>
  tree.filesIn(folders, /\.py$/, limit).find((file) => KOPF_HANDLER.test(textOf(file)));

/** The programs that share a folder: projects of their own, or else folders of loose handlers. None if it is one. */
function partsOf(folder: string, tree: Tree): string[] {
  const folders = foldersIn(folder, tree);
  const projects = folders
    .slice(1)
    .filter((path) => tree.has(path, /^(pyproject\.toml|setup\.py)$/) && isPythonOperator(path, tree));
  const outside = folders.filter((path) => !projects.some((project) => isWithin(path, project)));
  const hasOwnCode = () =>
    tree.filesIn(outside, /^(__)?main(__)?\.py$/, 1).length > 0 || handlersIn(outside, tree);
  if (projects.length > 0 && !hasOwnCode()) return projects;
  const loose = folders.filter(
    (path) => dirname(path) === folder && !tree.has(path, /^__init__\.py$/) && handlersIn([path], tree),
  );
  return loose.length > 1 && !tree.has(folder, /(?<!^setup)\.py$/) ? loose : [];
}

function candidateAt(folder: string, tree: Tree): Candidate {
  const stated = (mention?: Mention) => pythonStartOf(mention, folder, tree);
  return {
    language: 'python',
    folder,
    names: [basename(folder)],
    code: tree.text(handlersIn(foldersIn(folder, tree), tree, NEAR_FILES) ?? ''),
    standing: 'usual',
    isStartedBy: (mention) => !!stated(mention),
    plan: (circumstances, start) => pythonPlan(folder, circumstances, tree, stated(start)),
  };
}

export const PYTHON: Language = {
  marks: PROJECT_FILES,
  programsIn(folder, tree) {
    if (!isPythonOperator(folder, tree)) return [];
    const parts = partsOf(folder, tree);
    return (parts.length > 0 ? parts : [folder]).map((each) => candidateAt(each, tree));
  },
};
