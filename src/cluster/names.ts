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
