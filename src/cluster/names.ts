import { invalidOption } from '../base/errors.js';

export const NAMESPACE = /^[a-z\d]([-a-z\d]{0,61}[a-z\d])?$/;
const NAME = /^[a-z\d]([-.a-z\d]{0,251}[a-z\d])?$/;

export interface Named {
  readonly namespace?: string | undefined;
  readonly name: string;
}

/** Nothing unless the text is `[NAMESPACE/]NAME`. */
export function splitName(text: string): Named | undefined {
  const [, namespace, name = ''] = /^(?:(.*)\/)?(.*)$/.exec(text) ?? [];
  if (!NAME.test(name)) return undefined;
  if (namespace === undefined) return { name };
  return NAMESPACE.test(namespace) ? { namespace, name } : undefined;
}

export function parseNamed(flag: string, given: string): Named {
  const named = splitName(given);
  if (named) return named;
  throw invalidOption(
    `${flag} ${JSON.stringify(given)} is not [NAMESPACE/]NAME`,
    'Give it in lower case, as in my-system/my-controller-manager.',
  );
}
