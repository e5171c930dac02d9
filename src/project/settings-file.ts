import { lstatSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, relative, resolve } from 'node:path';
import { codeOf, KdevproxyError } from '../base/errors.js';
import { systemReason } from '../base/files/text.js';
import { printable } from '../base/logger.js';
import { checkOptionNames } from '../base/options/check.js';
import { describeSources, findingsFor } from './findings.js';
import { manifestsOf } from './survey/manifests.js';
import type { Found } from './survey/start.js';
import { type Chooser, namesProject, shown, Survey } from './survey/survey.js';

/** These do not belong in a file that is committed. `run` still works them out. */
const NOT_WRITTEN = /TOKEN|SECRET|PASS|CREDENTIAL|KEY$/i;

export interface InitOptions {
  /** `kdevproxy.yaml` in the working folder by default. */
  readonly file?: string | undefined;
  /** Asked if nothing says which program is the operator. Without it, that is an error. */
  readonly choose?: Chooser | undefined;
}

/** What a project's files say about running it. Paths are relative to the working folder. */
export interface ProjectSettings {
  readonly operator?: string;
  readonly args?: readonly string[];
  readonly buildFlags?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly crds?: readonly string[];
  readonly webhooks?: string;
  readonly controllers: true;
}

/** Quoted wherever some reader of YAML could take it for another type. */
const scalar = (text: string) =>
  /^(\.$|(--?|\.\.?\/)?[a-z][\w./=-]*$)/i.test(text) && !/^(null|true|false|yes|no|on|off|y|n)$/i.test(text)
    ? text
    : printable(JSON.stringify(text));

function list(key: string, items: readonly string[]): string {
  const line = `${key}: [${items.map(scalar).join(', ')}]`;
  return line.length <= 100 ? line : [`${key}:`, ...items.map((item) => `  - ${scalar(item)}`)].join('\n');
}

/** What `initProject` would write, as settings and as text. */
export async function draftProjectFile(folder = '.', options: InitOptions = {}) {
  checkOptionNames(options, ['file', 'choose']);
  if (!namesProject(folder)) {
    throw new KdevproxyError('INVALID_FILE', `${folder} is not a folder`, {
      hint: "Give the project's folder, or run `kdevproxy init` inside it.",
    });
  }
  const home = dirname(resolve(options.file ?? 'kdevproxy.yaml'));
  const survey = new Survey(process.env, options.choose);
  const findings = await findingsFor(folder, survey, home);
  const { crds, webhooks } = findings?.manifests() ?? manifestsOf([resolve(folder)], true, survey.tree);
  const { args, buildFlags, variables, deployment, needsDeployment, statement, leftOut, problem } =
    findings?.start ?? {};
  const env = Object.entries(variables?.value ?? {}).filter(([name]) => !NOT_WRITTEN.test(name));
  const settings: ProjectSettings = {
    ...(findings && { operator: shown(findings.choice.path) }),
    ...(args?.value.length && { args: args.value }),
    ...(buildFlags?.value.length && { buildFlags: buildFlags.value }),
    ...(env.length > 0 && { env: Object.fromEntries(env) }),
    ...(crds.length > 0 && { crds: crds.map(shown) }),
    ...(webhooks && { webhooks: shown(webhooks) }),
    controllers: true,
  };

  const path = (absolute: string) => relative(home, absolute) || '.';
  const comment = (text: string) => `# ${printable(text)}`;
  const from = (found: Pick<Found<unknown>, 'sources'> | undefined) =>
    comment(`From ${describeSources(found?.sources ?? [], path) || "the project's layout"}.`);
  const chosenBy = findings?.choice.source ?? statement;
  const own = needsDeployment ? deployment : undefined;
  const lines = [
    'version: 1',
    !findings && '# No program was found here. Name it, as in `operator: src/main.js`.',
    findings && [
      findings.choice.isAnswer ? '# From your answer.' : from({ sources: chosenBy ? [chosenBy] : [] }),
      `operator: ${scalar(path(findings.choice.path))}`,
    ],
    settings.buildFlags && [from(buildFlags), list('buildFlags', settings.buildFlags)],
    settings.args && [from(args), list('args', settings.args)],
    settings.env && [
      from(variables),
      '# They are set unless your shell sets them. As a key here, they would win over it.',
      '# env:',
      ...env.map(([name, value]) => `#   ${name}: ${scalar(value)}`),
    ],
    leftOut?.length && comment(`The run target also sets ${leftOut.join(' ')}, to what a command prints.`),
    problem && comment(`The Deployment was not rendered: ${problem}`),
    own &&
      comment(
        `On the sandbox, the ${own.kind} ${own.name} in ${path(own.source)} gives its variables and files.`,
      ),
    crds.length > 0 ? comment("From a search of the project's manifests.") : '# crds: deploy/crds',
    crds.length === 1 && `crds: ${scalar(path(crds[0]!))}`,
    crds.length > 1 && list('crds', crds.map(path)),
    webhooks && `webhooks: ${scalar(path(webhooks))}`,
    '# With `always`, the CRDs are applied to a real cluster too.',
    'installCrds: sandbox',
    '# This counts only with --sandbox.',
    'controllers: true',
  ];
  return { settings, text: `${lines.flat().filter(Boolean).join('\n')}\n` };
}

const alreadyThere = (file: string) =>
  new KdevproxyError('INVALID_FILE', `${file} already exists, and is left as it is`, {
    hint: 'Edit it, or move it away first.',
  });

/** Writes what the project in `folder` states as a `kdevproxy.yaml`, and gives it. It never overwrites one. */
export async function initProject(folder = '.', options: InitOptions = {}): Promise<ProjectSettings> {
  const { file = 'kdevproxy.yaml' } = options;
  // A new file would hide one with the other ending.
  const twin = file.replace(/(?<=kdevproxy\.)yaml$/, 'yml');
  const existing = [file, twin].find((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (existing) throw alreadyThere(existing);
  const { settings, text } = await draftProjectFile(folder, options);
  await writeFile(file, text, { flag: 'wx' }).catch((cause: unknown) => {
    if (codeOf(cause) === 'EEXIST') throw alreadyThere(file);
    const hint = 'Run it in a folder that you can write to.';
    throw new KdevproxyError('INVALID_FILE', `cannot write ${file}: ${systemReason(cause)}`, {
      hint,
      cause,
    });
  });
  return settings;
}
