import { invalidOption } from '../../base/errors.js';
import type { Life } from './life.js';

type Kind = Pick<Life, 'kind' | 'resource' | 'group'>;

export interface IgnoredField {
  readonly text: string;
  readonly isAbout: (kind: Kind) => boolean;
  /** The empty path is the object itself. */
  readonly covers: (path: string) => boolean;
}

/** One spelling for `a["b.c"][name=d]`, `a['b.c'][name=d]` and `.a.b\.c.name=d`. */
const dotted = (path: string) =>
  path
    .replace(/\[["']?(.*?)["']?\](?=$|[.[])/g, (_, inner: string) => `.${inner || '*'}`)
    .replaceAll('\\', '')
    .replace(/^\$?\./, '');

/** Reads `KIND` or `KIND:PATH`. A path covers all beneath it, and `*` stands for any key or item. */
export function parseIgnoredField(text: string): IgnoredField {
  const [, kind, path] = /^\s*([\w.*-]+)\s*(?::\s*(\S.*?))?\s*$/.exec(text) ?? [];
  if (!kind) {
    throw invalidOption(
      `--ignore-field ${text} is neither KIND nor KIND:PATH`,
      'Give it as in ConfigMap:data.seed, or Job.',
    );
  }
  const literal = dotted(path ?? '').replace(/[$()+.?[\]^{|}]/g, '\\$&');
  const pattern = new RegExp(`^${literal.replaceAll('*', '.+')}(?:$|\\.)`);
  const spelled = kind.toLowerCase();
  return {
    text,
    isAbout: (each) =>
      spelled === '*' ||
      [each.kind.toLowerCase(), each.resource].some((name) =>
        [name, `${name}.${each.group}`].includes(spelled),
      ),
    covers: (candidate) => path === undefined || pattern.test(dotted(candidate)),
  };
}

/** For a field that was seen to change without end. */
export const restlessField = ({ kind, group }: Kind, path: string): IgnoredField => ({
  text: `${kind}:${path}`,
  isAbout: (each) => each.kind === kind && each.group === group,
  covers: (candidate) => candidate === path,
});

export const isIgnored = (ignored: readonly IgnoredField[], kind: Kind, path: string): boolean =>
  ignored.some((each) => each.isAbout(kind) && each.covers(path));
