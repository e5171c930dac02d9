import type { PodRule } from './rules.js';

/** What a rule chooses a container by. */
export interface Subject {
  readonly image: string;
  readonly namespace?: string | undefined;
  readonly labels?: Readonly<Record<string, string>> | undefined;
}

const escaped = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;

/** A `*` also crosses slashes, so that one can stand for any registry. */
function fitsGlob(glob: string, text: string): boolean {
  return new RegExp(`^${escaped(glob).replaceAll('\\*', '.*').replaceAll('\\?', '.')}$`).test(text);
}

const withoutHub = (image: string) => image.replace(/^(docker\.io\/)?(library\/)?/, '');
const repositoryOf = (image: string) => image.replace(/(:[^/@]*)?(@.*)?$/, '');

/** `redis`, `redis:latest` and `docker.io/library/redis` are one image. A glob with no tag fits every tag. */
function fitsImage(glob: string, image: string): boolean {
  const repository = repositoryOf(image);
  const tagged = image.replace(/@.*/, '');
  const forms = [image, repository, tagged === repository ? `${repository}:latest` : tagged];
  return forms.some((form) => fitsGlob(glob, form) || fitsGlob(withoutHub(glob), withoutHub(form)));
}

export function fits({ image, namespace, labels = {} }: PodRule, subject: Subject): boolean {
  return (
    (image === undefined || fitsImage(image, subject.image)) &&
    (namespace === undefined || fitsGlob(namespace, subject.namespace ?? '')) &&
    Object.entries(labels).every(([key, value]) => subject.labels?.[key] === value)
  );
}

/** A rule for every tag of an image, as an entry of `pods` on one line. */
export const ruleToPaste = (image: string, body: string): string =>
  `- { image: ${quoted(`${repositoryOf(image)}:*`)}, ${body} }`;

/** A shell's own words, the program, and a subcommand. What follows those may be a password. */
const SAFE_START =
  /^(?:(?:[\w/]*\/)?(?:ba|da|a|z)?sh(?: -\w+)+ )?\s*(?:\w+=|[\w./-]+(?: [a-z][a-z_-]*(?=\s|$))?)?/;

/** An `exec` rule that fits this command. */
export function execRuleToPaste(args: readonly string[]): string {
  const start = SAFE_START.exec(args.join(' '))![0];
  const pattern = escaped(start).replace(/\s{2,}|[^\S ]/g, '\\s+');
  return `{ command: ${quoted(`^${pattern}`)}, stdout: '' }`;
}
