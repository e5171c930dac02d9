import { lstatSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, relative, resolve } from 'node:path';
import { codeOf, KdevproxyError } from '../base/errors.js';
import { systemReason } from '../base/files/text.js';
import { checkOptionNames } from '../base/options/check.js';
import { isFolder } from '../base/processes/programs.js';
import type { Surroundings } from './project.js';
import { type ProjectSettings, projectSettings } from './settings.js';

export interface InitOptions {
  /** `kdevproxy.yaml` in the working folder by default. */
  readonly file?: string | undefined;
  readonly choose?: Surroundings['choose'];
}

function contentOf({ crds, webhooks }: ProjectSettings, folder: string): string {
  const entry = (path: string) => {
    const text = relative(folder, path) || '.';
    return /^\w[\w./-]*$/.test(text) && text !== 'null' ? text : JSON.stringify(text);
  };
  const entries = crds?.map(entry) ?? [];
  const lines = [
    'version: 1',
    '# Applied before the operator starts, on any cluster.',
    crds ? `crds: ${entries.length === 1 ? entries[0] : `[${entries.join(', ')}]`}` : '# crds: deploy/crds',
    '# These count only with --sandbox.',
    webhooks && `webhooks: ${entry(webhooks)}`,
    'controllers: true',
  ];
  return `${lines.filter(Boolean).join('\n')}\n`;
}

const alreadyThere = (file: string) =>
  new KdevproxyError('INVALID_FILE', `${file} already exists, and is left as it is`, {
    hint: 'Edit it, or move it away first.',
  });

/** Writes what the project in `folder` states as a `kdevproxy.yaml`, and gives it. It never overwrites one. */
export async function initProject(folder = '.', options: InitOptions = {}): Promise<ProjectSettings> {
  checkOptionNames(options, ['file', 'choose']);
  const { file = 'kdevproxy.yaml' } = options;
  // A new file would hide one with the other ending.
  const twin = file.replace(/(?<=kdevproxy\.)yaml$/, 'yml');
  const existing = [file, twin].find((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (existing) throw alreadyThere(existing);
  if (!isFolder(folder)) {
    throw new KdevproxyError('INVALID_FILE', `${folder} is not a folder`, {
      hint: "Give the project's folder, or run `kdevproxy init` inside it.",
    });
  }
  const settings = await projectSettings(folder);
  await writeFile(file, contentOf(settings, dirname(resolve(file))), { flag: 'wx' }).catch(
    (cause: unknown) => {
      if (codeOf(cause) === 'EEXIST') throw alreadyThere(file);
      const hint = 'Run it in a folder that you can write to.';
      throw new KdevproxyError('INVALID_FILE', `cannot write ${file}: ${systemReason(cause)}`, {
        hint,
        cause,
      });
    },
  );
  return settings;
}

/** The text that `initProject` would write. */
export async function projectFileText(folder = '.', { file = 'kdevproxy.yaml' }: InitOptions = {}) {
  return contentOf(await projectSettings(folder), dirname(resolve(file)));
}
