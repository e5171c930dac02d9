import { CORE_SCHEMA, FAILSAFE_SCHEMA, Type } from 'js-yaml';

/** Starts the stand-in for a plain `<<`. A number follows, because a mapping may have several. */
export const MERGE_KEY = '\0<<';
let mergeKeys = 0;

const scalar = (name: string, read: (text: string) => unknown) =>
  new Type(`tag:yaml.org,2002:${name}`, {
    kind: 'scalar',
    resolve: (text: string | null) => read(text ?? '') !== undefined,
    construct: (text: string | null) => read(text ?? ''),
  });

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const MAY_BE_NUMBER = /^[-+.\d]/;
const INTEGER = /^([-+]?)(0x[\da-f]{1,32}|0o?[0-7]{1,32}|0b[01]{1,80}|0|[1-9]\d{0,19})$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;

/** A number may have underscores anywhere after its first sign or digit, and else only between digits. */
const withoutUnderscores = (text: string) =>
  text.replace(/^[-+\d]/.test(text) ? /_/g : /(?<=\d)_(?=\d)/g, '');

function readInteger(text: string): number | bigint | undefined {
  if (!MAY_BE_NUMBER.test(text)) return undefined;
  const [, sign, digits] = INTEGER.exec(withoutUnderscores(text)) ?? [];
  if (!digits) return undefined;
  const value = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  if (value >= 2n ** 64n || value < -(2n ** 63n)) return undefined;
  // Past 64 bits with a sign, kubectl rounds too.
  return Number.isSafeInteger(Number(value)) || value >= 2n ** 63n ? Number(value) : value;
}

function readFloat(text: string): number | undefined {
  if (!MAY_BE_NUMBER.test(text)) return undefined;
  if (NOT_FINITE.test(text)) return Number.NaN;
  const plain = withoutUnderscores(text);
  return FLOAT.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

const COMMON = {
  // Under the name `merge` the library would do the merging, in another order than kubectl.
  implicit: [scalar('merge-key', (text) => (text === '<<' ? MERGE_KEY + mergeKeys++ : undefined))],
  explicit: [
    scalar('binary', (text) => Buffer.from(text, 'base64').toString()),
    // Any other tag is passed over.
    ...(['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
  ],
};

export const SCHEMAS = {
  failsafe: FAILSAFE_SCHEMA.extend(COMMON),
  core: CORE_SCHEMA.extend(COMMON),
  /** Go's reading of YAML 1.1: `yes`, `0644`, `1_200`. An integer that a number would round is a bigint. */
  kubectl: FAILSAFE_SCHEMA.extend({
    implicit: [
      scalar('null', (text) => (/^(|~|null|Null|NULL)$/.test(text) ? null : undefined)),
      scalar('bool', (text) => TRUE.test(text) || (FALSE.test(text) ? false : undefined)),
      scalar('int', readInteger),
      scalar('float', readFloat),
    ],
  }).extend(COMMON),
};
