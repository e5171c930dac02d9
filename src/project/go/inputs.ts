import { dirname, join } from 'node:path';
import { pathsIn } from '../../base/files/walk.js';
import { filesLike } from '../../runner/watcher/ignore-rules.js';
import { textOf } from '../sources.js';

export const GO_SOURCE = /\.go$|\/go\.(mod|sum|work)$/;

const SOURCE_LISTS = ['GoFiles', 'CgoFiles', 'CFiles', 'CXXFiles', 'HFiles', 'SFiles', 'SysoFiles'];
const line = (tag: string, list: string) => `{{range .${list}}}${tag} {{.}}\n{{end}}`;
/** The module cache never changes. A vendored module has no folder of its own. */
const IS_LOCAL =
  'and .Module (or .Module.Main (not .Module.Dir) (and .Module.Replace (not .Module.Replace.Version)))';
const TEMPLATE = [
  `import {{.ImportPath}}\n{{if ${IS_LOCAL}}}folder {{.Dir}}\n`,
  ...SOURCE_LISTS.map((list) => line('source', list)),
  line('pattern', 'EmbedPatterns'),
  line('embedded', 'EmbedFiles'),
  '{{end}}',
].join('');

/** `-e` lists a broken program too. */
export const LIST_ARGS = ['list', '-e', '-deps', '-f', TEMPLATE];

const goTextsIn = (folder: string) =>
  pathsIn(folder)
    .filter((path) => /(?<!_test)\.go$/.test(path))
    .map(textOf);

/** What one Go program is made from, as `go list` prints it. */
export class GoInputs {
  /** As the watcher takes them. */
  readonly files = new Set<string>();
  readonly #imports = new Set<string>();
  readonly #folders = new Set<string>();
  readonly embeds: boolean;

  constructor(printed: string) {
    const named = new Set<string>();
    let folder = '';
    for (const [, tag, value = ''] of printed.matchAll(/^(\w+) (.*)/gm)) {
      const path = join(folder, value);
      if (tag === 'import') this.#imports.add(value);
      else if (tag === 'folder') this.#folders.add((folder = value));
      else if (tag === 'pattern') named.add(path);
      else this.files.add(path);
      // It came by a folder or a wildcard, so a new file beside it would be embedded too.
      if (tag === 'embedded' && !named.has(path)) this.files.add(filesLike(path));
    }
    // A file that is named and missing fails the build until it comes.
    for (const path of named) this.files.add(path);
    this.embeds = named.size > 0;
  }

  /** Whether a compiler that is at work may have read this file. */
  includes(path: string): boolean {
    if (this.files.has(path) || this.files.has(filesLike(path))) return true;
    return GO_SOURCE.test(path) && (!path.endsWith('.go') || this.#folders.has(dirname(path)));
  }

  /** Whether the list still holds after this save. To ask Go again takes as long as a build with nothing to do. */
  survives(path: string): boolean {
    if (!this.includes(path)) return !path.endsWith('.go');
    if (!this.files.has(path) || !path.endsWith('.go')) return false;
    const text = textOf(path);
    const imports = text.split(/^(?:func|type|var|const)\b/m)[0]!.matchAll(/^[ \t\w.(]*"(.+?)"/gm);
    return !text.includes('//go:embed') && [...imports].every(([, name]) => this.#imports.has(name!));
  }

  /** A file that lies with another program of the module, or with a package that embeds for others. */
  isForeign(path: string, root: string): boolean {
    for (let folder = dirname(path); folder.startsWith(`${root}/`); folder = dirname(folder)) {
      if (this.#folders.has(folder)) return false;
      const texts = goTextsIn(folder);
      if (texts.length > 0)
        return texts.some(
          (text) => /^func main\(|^\s*\/\/go:embed /m.test(text) && !/^\/\/go:build/m.test(text),
        );
    }
    return false;
  }
}
