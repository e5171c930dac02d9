import { fieldValue } from './fields.js';
import type { SourceKind, Sources } from './sources.js';
import type { Container, Pod, Variable } from './spec.js';

export type Variables = ReadonlyMap<string, string>;

/** What a container's variables and volumes are made from. */
export interface Origin {
  readonly pod: Pod;
  readonly container: Container;
  readonly sources: Sources;
  readonly warn: (message: string) => void;
}

/** Kubernetes' rule: `$(NAME)` is replaced if NAME is known, and `$$` is a `$` that begins no reference. */
export function expand(text: string, known: Variables): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name: string | undefined) =>
    name === undefined ? '$' : (known.get(name) ?? whole),
  );
}

async function fromWholeSources({ container, sources }: Origin): Promise<(readonly [string, string])[]> {
  const each = container.envFrom.map(async ({ prefix, configMapRef, secretRef }) => {
    const reference = configMapRef ?? secretRef;
    const source =
      reference && (await sources.get(configMapRef ? 'ConfigMap' : 'Secret', reference, 'envFrom'));
    return [...(source?.data ?? [])].map(([key, value]) => [prefix + key, value.toString()] as const);
  });
  return (await Promise.all(each)).flat();
}

async function referredTo({ name, valueFrom = {} }: Variable, origin: Origin): Promise<string | undefined> {
  const { pod, container, sources, warn } = origin;
  const user = `the variable ${name}`;
  const reference = valueFrom.configMapKeyRef ?? valueFrom.secretKeyRef;
  if (!reference) {
    const value = fieldValue(valueFrom, pod, container);
    if (value === undefined) warn(`${user} is left out: kdevproxy cannot read its source. Give it with -e.`);
    return value;
  }
  const kind: SourceKind = valueFrom.configMapKeyRef ? 'ConfigMap' : 'Secret';
  const source = await sources.get(kind, reference, user);
  const value = source?.data.get(reference.key);
  if (source && !value && !reference.optional) sources.lacksKey(kind, reference.name, reference.key, user);
  return value?.toString();
}

/** The container's variables. One that is `given` wins, also in references, and its source is not read. */
export async function variablesOf(origin: Origin, given: Variables): Promise<Variables> {
  const own = origin.container.env.filter(({ name }) => !given.has(name));
  const [whole, referred] = await Promise.all([
    fromWholeSources(origin),
    Promise.all(own.map(async (variable) => variable.valueFrom && referredTo(variable, origin))),
  ]);
  const variables = new Map([...whole, ...given]);
  for (const [index, { name, value, valueFrom }] of own.entries()) {
    const resolved = valueFrom ? referred[index] : expand(value, variables);
    if (resolved !== undefined) variables.set(name, resolved);
  }
  for (const [name, value] of variables) {
    // Node would refuse to start the child, with the value in its message.
    if (!value.includes('\0')) continue;
    origin.warn(`the variable ${name} is left out: its value has a zero byte`);
    variables.delete(name);
  }
  return variables;
}
