import { MAKEFILE } from '../makefile.js';
import { HOME, type MakeReader, writtenRecipe } from './make.js';
import { shellCommands, UNKNOWN, type Variables } from './shell.js';
import { type Mention, mentionsIn, type Statement } from './statement.js';
import type { Tree } from './tree.js';

const TARGETS = [
  'run',
  'run-local',
  'run/local',
  'local-run',
  'run-operator',
  'run-controller',
  'run-manager',
];
const JUSTFILE = /^\.?justfile$/i;

/** Those with a plain value, which make does not print. One for all targets counts if the code knows its name. */
export function exportedTo(target: string, makefile: string, code: string): Variables {
  const unconditional = makefile.replace(/^if(n?eq|n?def)\b[^]*?^endif/gm, '');
  const exports = unconditional.matchAll(
    /^(?:([\w/-]+) *: *)?export +(\w+) *[:?]?= *([^$#\n]*?) *(?:#.*)?$/gm,
  );
  const own = [...exports].filter(([, only, name]) => (only ? only === target : code.includes(`"${name}"`)));
  return Object.fromEntries(own.map(([, , name = '', value = '']) => [name, value]));
}

/** What the first run target in `folder` starts, of the programs that `isWanted` accepts. */
export async function runStatements(
  folder: string,
  isWanted: (mention: Mention) => boolean,
  { tree, make }: { tree: Tree; make: MakeReader },
): Promise<Statement[]> {
  const [makefile] = tree.filesIn([folder], MAKEFILE);
  const [justfile] = tree.filesIn([folder], JUSTFILE);
  for (const part of TARGETS) {
    const among = (mentions: Mention[], file: string) =>
      mentions
        .filter((mention) => mention.starts && isWanted(mention))
        .map((mention): Statement => ({ ...mention, role: 'run', file, part }));
    let found: Statement[] = [];
    if (makefile && writtenRecipe(make.allText(folder), part) !== undefined) {
      found = among(mentionsIn(await make.followed(make.plain(folder, part))), makefile);
      if (found.length === 0) found = among(mentionsIn(await make.commands(folder, [part])), makefile);
    }
    const recipe = justfile && writtenRecipe(tree.text(justfile), part);
    if (found.length === 0 && recipe) {
      const script = recipe.replace(/\{\{.*?\}\}/g, UNKNOWN).replace(/^\s+@/gm, '');
      found = among(mentionsIn(shellCommands(script, folder, { HOME })), justfile);
    }
    if (found.length > 0) return found;
  }
  return [];
}
