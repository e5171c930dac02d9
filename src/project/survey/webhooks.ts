import { basename, dirname, join } from 'node:path';
import { isFolder } from '../../base/processes/programs.js';
import { type ManifestFile, manifestFilesIn } from './manifest-files.js';
import type { Tree } from './tree.js';

const TURNS_OFF =
  /enable[-_]?webhooks?=(false|0)\b|webhooks?[-_]?enabled=false|disable[-_]?webhooks?(=true|=1|$)/i;
const TURNS_ON = /^-*(enable[-_])?webhooks?([-_]enabled)?(=true)?$/i;
const OFF_BY_DEFAULT = /"ENABLE_WEBHOOKS"\)+ *== *"true"|"(enable-)?webhooks?(-enabled)?",\s*false/;
const NOT_INSTALLED = /^# *- \.\.\/webhook$/m;
const FOR_CERTIFICATE = /^ +name: .*(cert|tls)/im;
const FILLED = /^(data|stringData):(?! *\{\})/m;

interface Signs {
  /** The source of the program's entry point. */
  readonly code: string;
  /** Its arguments, and its variables as NAME=value. */
  readonly settings: readonly string[];
  /** The text of the kustomization that installs it. */
  readonly installer: string;
  /** The names of the project's other programs. */
  readonly neighbours: readonly string[];
}

/** A webhook that nobody serves would refuse every write. */
export function servesWebhooks({ code, settings, installer, neighbours }: Signs): boolean {
  if (settings.some((each) => TURNS_OFF.test(each))) return false;
  if (OFF_BY_DEFAULT.test(code)) return settings.some((each) => TURNS_ON.test(each));
  const isDoubtful = NOT_INSTALLED.test(installer) || neighbours.some((name) => name.endsWith('webhook'));
  return !isDoubtful || code.includes('Webhook');
}

/** An empty Secret for a certificate is the operator's to fill, as with cert-controller. cert-manager needs none. */
export const holdsSecretToFill = ({ text, isExample }: ManifestFile): boolean =>
  !isExample &&
  text.includes('Secret') &&
  text
    .split(/^---.*\n/m)
    .some(
      (document) =>
        /^kind: *["']?Secret\b/m.test(document) && FOR_CERTIFICATE.test(document) && !FILLED.test(document),
    );

/** controller-gen writes them from the code, so the program serves them. A chart's may be for any of its parts. */
export function webhooksIn(root: string, program: string, tree: Tree): string | undefined {
  const usual = join(root, 'config/webhook');
  if (isFolder(usual)) return usual;
  const generated = manifestFilesIn(join(root, 'config'), tree, program).find(
    ({ file }) => /^webhooks?$/.test(basename(dirname(file))) && basename(file) === 'manifests.yaml',
  );
  return generated && dirname(generated.file);
}
