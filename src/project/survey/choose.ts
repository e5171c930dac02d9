import { isWithin } from '../../base/files/walk.js';
import { type Candidate, isAbout, plainName } from './candidate.js';
import type { Statement } from './statement.js';

const OPERATOR_NAME = /(operator|controller|manager)s?$/i;
/** What is shipped beside an operator. */
const TOOL_NAME =
  /(ctl|cli|gen|generator|docs?|webhooks?|agent|injector|sidecar|plugin|adapter|exporter|init|ui|dashboard|migrat\w+|test\w*)$|^(kubectl|gen|crd)/i;
/** What a main function calls to run controllers, in client-go, controller-runtime, Knative, kube-rs, JOSDK and kopf. */
const RUNS_CONTROLLERS =
  /\b(ctrl|manager|controllerruntime|mcmanager)\.New(Manager)?\(|leaderelection\.|NewSharedInformerFactory|sharedmain\.Main\(|Controller::new|controller::run|new Operator\(|SharedInformerFactory|@kopf\./;
/** A lead of less than this is a guess. */
const CLEAR_LEAD = 2;

export const isToolName = (name: string) => TOOL_NAME.test(name);
export const isOperatorName = (name: string) => OPERATOR_NAME.test(name);

/** What the repository says, as far as the choice depends on it. */
export interface Evidence {
  readonly statements: readonly Statement[];
  /** Its workloads, each with the names of itself, its images and their commands. */
  readonly workloads: readonly { readonly file: string; readonly labels: readonly string[] }[];
  /** The project's own name. */
  readonly name: string;
}

interface Reason {
  readonly kind?: 'decisive' | 'deployed' | 'code';
  readonly weight: number;
  /** Nothing for what only the layout or the code suggests. */
  readonly source?: Pick<Statement, 'file' | 'part'> | undefined;
}

export interface Ranked {
  readonly candidate: Candidate;
  readonly score: number;
  readonly reasons: readonly Reason[];
  /** The statement that counted most. */
  readonly source: Reason['source'];
}

/** Its own names, and those that builds give its executable. */
export function namesOf(candidate: Candidate, statements: readonly Statement[]): string[] {
  const given = statements.filter((each) => each.folder && isAbout(each, candidate));
  return [...new Set([...candidate.names, ...given.flatMap(({ name }) => name ?? [])])];
}

/** A label may have words in front, such as the project's name: `shop-manager`, but not `alertmanager`. */
export function isNamedIn(labels: readonly string[], names: readonly string[]): boolean {
  const endings = labels.flatMap((label) =>
    label.split(/[\W_]+/).map((_, at, words) => plainName(words.slice(at).join(''))),
  );
  return names.some((name) => plainName(name) && endings.includes(plainName(name)));
}

function reasonsFor(candidate: Candidate, { statements, workloads, name }: Evidence): Reason[] {
  const names = namesOf(candidate, statements);
  const [ownName = ''] = names;
  const own = statements.filter((each) => isAbout(each, { ...candidate, names }));
  const stated = (role: Statement['role']) => own.find((each) => each.role === role);
  const workload = workloads.find(
    ({ file, labels }) =>
      isNamedIn(labels, names) || (!candidate.standing && isWithin(file, candidate.folder)),
  );
  const reasons: [unknown, Reason][] = [
    [stated('run'), { kind: 'decisive', weight: 20, source: stated('run') }],
    [candidate.standing === 'default', { kind: 'decisive', weight: 6 }],
    [stated('image'), { kind: 'decisive', weight: 4, source: stated('image') }],
    [workload, { kind: 'deployed', weight: 2, source: workload }],
    [!stated('image') && stated('build'), { weight: 1, source: stated('build') }],
    [isOperatorName(ownName), { weight: 2 }],
    [RUNS_CONTROLLERS.test(candidate.code), { kind: 'code', weight: 2 }],
    [candidate.standing === 'usual', { weight: 2 }],
    [plainName(ownName) === plainName(name), { weight: 1 }],
    [isToolName(ownName), { weight: -3 }],
  ];
  return reasons.filter(([holds]) => holds).map(([, reason]) => reason);
}

/** The candidates, the likeliest first. One is chosen only if something speaks for it, and clearly less for the next. */
export function choose(candidates: readonly Candidate[], evidence: Evidence) {
  const ranked = candidates
    .map((candidate): Ranked => {
      const reasons = reasonsFor(candidate, evidence);
      const score = reasons.reduce((sum, { weight }) => sum + weight, 0);
      return { candidate, score, reasons, source: reasons.find(({ source }) => source)?.source };
    })
    .toSorted((one, other) => other.score - one.score);
  const [first, second] = ranked;
  const has = (each: Ranked | undefined, kind: Reason['kind']) =>
    each?.reasons.some((one) => one.kind === kind);
  // A name does not decide between two that are both deployed, and both run controllers.
  const hasRival =
    !has(first, 'decisive') && has(second, 'deployed') && has(second, 'code') && second!.score >= 4;
  const isClear = first && (!second || (!hasRival && first.score - Math.max(second.score, 0) >= CLEAR_LEAD));
  return { ranked, chosen: isClear ? first : undefined };
}
