import { join } from 'node:path';
import { generatedCrds } from '../java/programs.js';
import { scaffoldedCrds, searchCrds } from './crds.js';
import { manifestFilesIn } from './manifest-files.js';
import type { Tree } from './tree.js';
import { webhooksIn } from './webhooks.js';

export interface Manifests {
  readonly crds: readonly string[];
  readonly webhooks: string | undefined;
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
    if (crds.length > 0 || webhooks) return { crds, webhooks: servesWebhooks ? webhooks : undefined };
  }
  // Some projects keep their only copy with their manual.
  const top = scopes.at(-1)!;
  return {
    crds: searchCrds(manifestFilesIn(join(top, 'docs'), tree, program), top, tree),
    webhooks: undefined,
  };
}
