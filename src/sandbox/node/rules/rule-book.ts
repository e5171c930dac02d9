import { resolve } from 'node:path';
import { type Logger, onceEach, printable } from '../../../base/logger.js';
import { fits, ruleToPaste, type Subject } from './matching.js';
import { relayRuleFor } from './relay.js';
import { type CheckedExecRule, type CheckedRule, parseRules } from './rules.js';

const CALLS = { exec: 'an exec in', logs: 'a call for the log of', ports: 'a connection to' };

/** What a rule chooses by. It tells a rule from the others, and stays when a save moves it or changes its answer. */
const choiceOf = ({ image, labels, namespace }: CheckedRule) => JSON.stringify({ image, labels, namespace });

/** The `pods` rules of one sandbox. They can be replaced while it runs. */
export class RuleBook {
  readonly #warn: (message: string) => void;
  readonly #listeners = new Set<() => void>();
  readonly #fitted = new Set<string>();
  readonly #keys = new WeakMap<CheckedRule | CheckedExecRule, string>();
  #rules: readonly CheckedRule[] = [];
  #folder = process.cwd();

  constructor(rules: unknown, folder: string | undefined, logger: Logger) {
    const warn = onceEach(logger);
    this.#warn = (message) => warn(printable(message));
    this.replace(rules, folder);
  }

  /** Where the rules' commands run. */
  get folder(): string {
    return this.#folder;
  }

  /** Wrong rules throw, and the old ones stay. */
  replace(rules: unknown, folder = this.#folder): void {
    this.#rules = parseRules(rules);
    this.#folder = resolve(folder);
    const taken = new Set<string>();
    const remember = (rule: CheckedRule | CheckedExecRule, key: string) => {
      // The second of two that choose alike can never fit.
      this.#keys.set(rule, taken.has(key) ? rule.name : key);
      taken.add(key);
    };
    for (const rule of this.#rules) {
      remember(rule, choiceOf(rule));
      for (const each of rule.exec) remember(each, choiceOf(rule) + String(each.command));
    }
    for (const listener of this.#listeners) listener();
  }

  onChange(listener: () => void): void {
    this.#listeners.add(listener);
  }

  ruleFor(container: Subject): CheckedRule | undefined {
    return relayRuleFor(container) ?? this.#use(this.#rules.find((rule) => fits(rule, container)));
  }

  execRuleFor(container: Subject, args: readonly string[]): CheckedExecRule | undefined {
    const line = args.join(' ');
    return this.#use(this.ruleFor(container)?.exec.find(({ command }) => line.search(command) >= 0));
  }

  /** Says, once, what to add so that a call is answered. `item` is what goes under the rule's `key`. */
  suggest(container: Subject, key: keyof typeof CALLS, item: string): void {
    const rule = this.ruleFor(container);
    const entry = `${key}: ${{ exec: `[${item}]`, ports: `{ ${item} }`, logs: item }[key]}`;
    const addition = !rule
      ? `Add under "pods:" in kdevproxy.yaml: ${ruleToPaste(container.image, entry)}`
      : Object.keys(rule[key] ?? {}).length > 0
        ? `Add under "${key}:" in ${rule.name}: ${key === 'exec' ? '- ' : ''}${item}`
        : `Add to ${rule.name}: ${entry}`;
    this.#warn(`no rule answers ${CALLS[key]} a container with the image ${container.image}. ${addition}`);
  }

  warnOfUnused(): void {
    const isUnused = (rule: CheckedRule | CheckedExecRule) => !this.#fitted.has(this.#keys.get(rule)!);
    const advice = 'Check it, and that no rule above it fits first.';
    for (const rule of this.#rules) {
      if (isUnused(rule)) this.#warn(`${rule.name}, ${choiceOf(rule)}, never fitted a container. ${advice}`);
      else
        for (const { name, command } of rule.exec.filter(isUnused))
          this.#warn(`${name}, '${command.source}', never fitted a command. ${advice}`);
    }
  }

  #use<Rule extends CheckedRule | CheckedExecRule>(rule: Rule | undefined): Rule | undefined {
    if (rule) this.#fitted.add(this.#keys.get(rule)!);
    return rule;
  }
}
