import { basename, join } from 'node:path';
import { isWithin } from '../../base/files/walk.js';
import { GO } from '../go/programs.js';
import { JAVA } from '../java/programs.js';
import { nodePlan } from '../node.js';
import { RUST } from '../rust.js';
import { watchesPlan } from '../watches.js';
import type { Candidate, Language } from './candidate.js';
import { PYTHON } from './python.js';
import { EXAMPLES, type Tree } from './tree.js';

const USES_CLIENT = /"(@kubernetes\/client-node|kubernetes-(fluent-)?client|[\w@/-]*k8s-operator)"/;

/** Such a project is one program. */
const whole = (language: string, folder: string, plan: Candidate['plan']): Candidate => ({
  language,
  folder,
  names: [basename(folder)],
  code: '',
  standing: 'usual',
  plan,
});

const WATCHES: Language = {
  marks: /^watches\.yaml$/,
  programsIn: (folder, tree) =>
    tree.has(folder, WATCHES.marks) ? [whole('watches', folder, (given) => watchesPlan(folder, given))] : [],
};

const NODE: Language = {
  marks: /^package\.json$/,
  programsIn: (folder, tree) =>
    tree.has(folder, NODE.marks) ? [whole('node', folder, (given) => nodePlan(folder, given))] : [],
};

export const LANGUAGES = { go: GO, rust: RUST, watches: WATCHES, java: JAVA, python: PYTHON, node: NODE };

async function programsAt(folder: string, tree: Tree, isNamed: boolean): Promise<Candidate[]> {
  const programsOf = async (...languages: Language[]) =>
    (await Promise.all(languages.map(async (each) => each.programsIn(folder, tree)))).flat();
  // Projects of any language keep a package.json or a Python script for their tools.
  const isNode = USES_CLIENT.test(tree.text(join(folder, 'package.json')));
  const others = [tree.has(folder, PYTHON.marks) ? PYTHON : [], isNode ? NODE : []].flat();
  const own = await programsOf(GO, RUST, WATCHES, JAVA);
  // A hybrid operator has watches.yaml and a main function of its own.
  const isCompiled = own.some(({ language, standing }) => language === 'go' && standing);
  if (isCompiled) return own.filter(({ language }) => language === 'go');
  if (own.some(({ standing }) => standing)) return own;
  const stated = [...own, ...(await programsOf(...others))];
  if (stated.length > 0 || !isNamed) return stated;
  return tree.has(folder, PYTHON.marks) ? [] : programsOf(PYTHON);
}

/** The programs of the project in `folder`. If it is none, those of the projects below it. */
export async function candidatesIn(folder: string, tree: Tree): Promise<Candidate[]> {
  const own = await programsAt(folder, tree, true);
  if (own.length > 0) return own;
  const found: Candidate[] = [];
  const isProject = (path: string) => Object.values(LANGUAGES).some(({ marks }) => tree.has(path, marks));
  const searched: string[] = [];
  const isPlainNode = /"(start|main|bin)"\s*:/.test(tree.text(join(folder, 'package.json')));
  for (const path of isPlainNode ? [] : tree.folders(folder, (name) => EXAMPLES.test(name)).slice(1)) {
    if (!isProject(path) || searched.some((other) => isWithin(path, other))) continue;
    const programs = await programsAt(path, tree, false);
    if (programs.length > 0) searched.push(path);
    found.push(...programs.map((each): Candidate => ({ ...each, standing: each.standing && 'usual' })));
  }
  return found.length > 0 ? found : NODE.programsIn(folder, tree);
}
