import { relative } from 'node:path';
import { draftProjectFile } from '../../src/project/settings-file.js';
import { tempFolder } from '../support/cleanup.js';

export type Files = Record<string, string>;

export const MAIN = 'package main\nfunc main() {}';

/** A Go module with a program in each of these folders. */
export const goModule = (...folders: string[]): Files => ({
  'go.mod': 'module example.com/shop',
  ...Object.fromEntries(folders.map((folder) => [`${folder}/main.go`, MAIN])),
});

export const crd = (name: string) =>
  `apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: ${name}\nspec:\n  group: g\n`;

export function deployment(name: string, container: object = {}, pod: object = {}): string {
  const template = {
    spec: { containers: [{ name: 'main', image: `example.com/${name}:1`, ...container }], ...pod },
  };
  const spec = { selector: { matchLabels: { name } }, template };
  return `apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: ${name}}\nspec: ${JSON.stringify(spec)}\n`;
}

/** What `init` finds in these files, with paths as the project has them. */
export async function settingsIn(files: Files, named = '') {
  const root = tempFolder(files);
  const {
    operator,
    crds,
    webhooks,
    controllers: _,
    ...rest
  } = (await draftProjectFile(`${root}/${named}`)).settings;
  const short = (path: string) => relative(root, path) || '.';
  return {
    operator: operator && short(operator),
    crds: crds?.map(short),
    webhooks: webhooks && short(webhooks),
    ...rest,
  };
}
