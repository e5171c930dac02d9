import { existsSync } from 'node:fs';
import type { Argv } from 'yargs';
import { invalidOption } from '../base/errors.js';
import { checkValue } from '../base/options/check.js';
import { isList, kebabCase, type OptionSpec, type OptionTable } from '../base/options/spec.js';
import { fromText, parseSwitch, type Values } from './values.js';

/** A switch that may have a text in place of `true`, as `--generate` has. */
const takesText = ({ form }: OptionSpec) => form.accepts('a text');

/** Everything but a switch is read as text: yargs would turn `1.10` into 1.1, and `abc` into NaN. */
export function declareFlags(parser: Argv, flags: OptionTable, group: string, hidden: boolean): void {
  for (const [name, spec] of Object.entries(flags)) {
    if (spec.type === 'mapping') continue;
    parser.option(kebabCase(name), {
      group: `${group}:`,
      hidden,
      describe: `${spec.about}${isList(spec) ? ' [repeats]' : ''}`,
      ...(spec.alias && { alias: spec.alias }),
      ...(spec.type === 'switch' && !takesText(spec)
        ? { type: 'boolean' }
        : { type: 'string', requiresArg: true }),
    });
  }
}

/** kubectl's values for the same flag. Its `client` has no meaning for a proxy. */
const DRY_RUN_VALUES = new Map([
  ['server', true],
  ['none', false],
]);

/**
 * Respells what yargs would misread: it takes any switch value but `true` for false, so that
 * `--dry-run=server` would write, and it takes `-ndev` for four flags.
 */
export function respell(args: readonly string[], flags: OptionTable): string[] {
  const specs = Object.entries(flags);
  const takesValue = (arg = '') =>
    specs.some(
      ([name, { type, alias }]) =>
        type !== 'switch' && (arg === `--${kebabCase(name)}` || arg === `-${alias}`),
    );

  return args.flatMap((arg, index) => {
    if (takesValue(args[index - 1])) return arg;
    if (/^-[a-z][^=]/i.test(arg) && takesValue(arg.slice(0, 2))) return `${arg.slice(0, 2)}=${arg.slice(2)}`;
    const textual = specs.find(
      ([name, spec]) =>
        spec.type === 'switch' && takesText(spec) && arg.split('=')[0] === `--${kebabCase(name)}`,
    );
    // The next word is its text only if it reads as a command line, and not as the operator's path.
    const next = args[index + 1] ?? '';
    if (textual) return arg.includes('=') || (next.includes(' ') && !existsSync(next)) ? arg : `${arg}=true`;
    const [, negation, flag, text = ''] = /^--(no-)?([\w-]+)=(.*)$/s.exec(arg) ?? [];
    const isSwitch = specs.some(([name, { type }]) => type === 'switch' && kebabCase(name) === flag);
    if (!isSwitch) return arg;
    const value = parseSwitch(text) ?? (flag === 'dry-run' ? DRY_RUN_VALUES.get(text) : undefined);
    if (value !== undefined) return `--${flag}=${negation ? !value : value}`;
    throw invalidOption(`--${flag} has a wrong value`, 'Give true or false, or no value.');
  });
}

/** The checked values of the flags that were given. Of a repeated scalar the last wins, as with kubectl. */
export function readFlags(parsed: Values, flags: OptionTable): Values {
  const values: Values = {};
  for (const [name, spec] of Object.entries(flags)) {
    const flag = kebabCase(name);
    const given: unknown[] = [parsed[flag] ?? []].flat();
    if (given.length === 0) continue;
    if (given.includes(false) && !spec.form.accepts(false)) {
      throw invalidOption(
        `--${flag} is no switch, so --no-${flag} has no meaning`,
        'Give it a value, or leave it out.',
      );
    }
    if (isList(spec)) values[name] = given.includes(false) ? false : given;
    else values[name] = fromText(spec, given.at(-1));
  }
  return values;
}

export function checkFlags(values: Values, flags: OptionTable): void {
  for (const [name, spec] of Object.entries(flags)) checkValue(spec, values[name], `--${kebabCase(name)}`);
}
