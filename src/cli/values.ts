import { isList, type OptionSpec } from '../base/options/spec.js';

/** Options by their camelCase names, checked against the table. */
export type Values = Record<string, unknown>;

/** Go's spellings, which kubectl takes, and YAML's. */
export function parseSwitch(text: string): boolean | undefined {
  if (/^(1|t|true|yes|on)$/i.test(text)) return true;
  return /^(0|f|false|no|off)$/i.test(text) ? false : undefined;
}

/** Flags and the file both give text. Text that does not fit the type is left for the check to refuse. */
export function fromText(spec: OptionSpec, value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (spec.type === 'switch') return parseSwitch(value) ?? value;
  if (spec.type === 'number' || spec.type === 'port')
    return /^\d+(\.\d+)?$/.test(value) ? Number(value) : value;
  return isList(spec) ? [value] : value;
}
