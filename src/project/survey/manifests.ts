import { basename, dirname, join } from 'node:path';
import { isFolder } from '../../base/processes/programs.js';
import { generatedCrds } from '../java/programs.js';
import { scaffoldedCrds, searchCrds } from './crds.js';
import { manifestFilesIn } from './manifest-files.js';
import type { Tree } from './tree.js';

export interface Manifests {
  readonly crds: readonly string[];
  readonly webhooks: string | undefined;
}

/** controller-gen writes them from the code, so the program serves them. A chart's may be for any of its parts. */
function webhooksIn(root: string, program: string, tree: Tree): string | undefined {
  const usual = join(root, 'config/webhook');
  if (isFolder(usual)) return usual;
  const generated = manifestFilesIn(join(root, 'config'), tree, program).find(
    ({ file }) => /^webhooks?$/.test(basename(dirname(file))) && basename(file) === 'manifests.yaml',
  );
  return generated && dirname(generated.file);
}

/** The CRDs and webhooks that lie nearest to the program, whose folder is the first of `scopes`. */
export function manifestsOf(scopes: readonly string[], servesWebhooks: boolean, tree: Tree): Manifests {
  const [program = ''] = scopes;
  const generated = generatedCrds(program, scopes.at(-1)!, tree);
  for (const root of scopes) {
    const crds =
      scaffoldedCrds(root, tree) ??
      (generated.length > 0 ? generated : searchCrds(manifestFilesIn(root, tree, program), root, tree));
    const webhooks = webhooksIn(root, program, tree);
    // A webhook that nobody serves would refuse every write.
    if (crds.length > 0 || webhooks) return { crds, webhooks: servesWebhooks ? webhooks : undefined };
  }
  // Some projects keep their only copy with their manual.
  const top = scopes.at(-1)!;
  return {
    crds: searchCrds(manifestFilesIn(join(top, 'docs'), tree, program), top, tree),
    webhooks: undefined,
  };
}
