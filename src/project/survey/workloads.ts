import { basename, dirname, posix, relative } from 'node:path';
import * as v from 'valibot';
import { attempt } from '../../base/attempt.js';
import { type KubeObject, parseManifests } from '../../base/files/manifests.js';
import { isNamedIn } from './choose.js';
import { chartOf, type ManifestFile } from './manifest-files.js';

/** In block style, in a list, or in JSON and flow style. */
const SAYS_WORKLOAD = /(^[ -]{0,2}|[{,]\s*)["']?kind["']?: *["']?(Deployment|StatefulSet|DaemonSet)\b/m;
const ROLES = ['operator', 'controller', 'manager'];
const SIDECAR = /proxy|sidecar/;
/** What a project deploys beside its operator. */
const BESIDE =
  /\b(webhooks?|admission|cert-controller|cainjector|agent|ui|dashboard|frontend|backend|(api)?server|exporter|metrics|db|fake|test)\b/g;

const Texts = v.nullish(v.array(v.pipe(v.unknown(), v.transform(String))), []);
const Variable = v.object({
  name: v.string(),
  value: v.fallback(v.optional(v.string()), undefined),
  valueFrom: v.nullish(v.object({ fieldRef: v.nullish(v.object({ fieldPath: v.string() })) })),
});
const Container = v.object({
  name: v.string(),
  image: v.string(),
  command: Texts,
  args: Texts,
  env: v.nullish(v.array(Variable), []),
  envFrom: v.nullish(v.array(v.unknown()), []),
});
const WholeWorkload = v.object({
  kind: v.picklist(['Deployment', 'StatefulSet', 'DaemonSet']),
  metadata: v.object({
    name: v.string(),
    namespace: v.nullish(v.string()),
    labels: v.fallback(v.record(v.string(), v.string()), {}),
  }),
  spec: v.object({
    selector: v.nullish(v.object({})),
    template: v.object({
      spec: v.object({
        serviceAccountName: v.nullish(v.string()),
        serviceAccount: v.nullish(v.string()),
        containers: v.pipe(v.array(Container), v.minLength(1)),
      }),
    }),
  }),
});

export interface Definition extends Pick<v.InferOutput<typeof WholeWorkload>, 'kind' | 'metadata'> {
  readonly container: v.InferOutput<typeof Container>;
}

export interface Workload {
  readonly file: string;
  /** Its name first, then those of its image and its command. */
  readonly labels: readonly string[];
  readonly isExample: boolean;
  /** It has a service account of its own, as whatever calls the API server does. */
  readonly hasAccount: boolean;
  /** A chart's template has none until it is rendered. */
  readonly definition: Definition | undefined;
}

export function workloadOf(object: KubeObject, file: string, isExample = false): Workload[] {
  const parsed = v.safeParse(WholeWorkload, object);
  if (!parsed.success) return [];
  const { kind, metadata, spec } = parsed.output;
  const { containers, serviceAccount, serviceAccountName = serviceAccount } = spec.template.spec;
  // A patch has neither. A whole one may leave its selector to kustomize.
  if (!spec.selector && !serviceAccountName) return [];
  const container =
    containers.find(({ name }) => isNamedIn([name], ROLES)) ??
    containers.find(({ name }) => !SIDECAR.test(name)) ??
    containers[0]!;
  const [first = ''] = [...container.command, ...container.args];
  const programs = [container.image.replace(/(@.*|:[^/]*)$/, ''), /^[\w/.]/.test(first) ? first : []].flat();
  const labels = [metadata.name, ...programs.map((path) => posix.basename(path))];
  return [
    { file, labels, isExample, hasAccount: !!serviceAccountName, definition: { kind, metadata, container } },
  ];
}

function templateOf({ file, text, isExample }: ManifestFile): Workload[] {
  const chart = chartOf(file);
  // An autoscaler names a Deployment too.
  if (!chart || !/^kind: *["']?(Deployment|StatefulSet|DaemonSet)/m.test(text)) return [];
  const words = relative(chart, file).replace(/templates|deployment|statefulset|daemonset|\.ya?ml$|\d/gi, '');
  const name = [basename(chart), ...(words.match(/[a-z]+/gi) ?? [])].join('-');
  const command = /^ +command:\s*[-[] *["']?([\w/.-]+)/m.exec(text)?.[1];
  return [
    {
      file,
      labels: [name, ...(command ? [basename(command)] : [])],
      isExample,
      hasAccount: text.includes('serviceAccountName'),
      definition: undefined,
    },
  ];
}

export function workloadsIn(manifests: readonly ManifestFile[]): Workload[] {
  return manifests
    .filter(({ text }) => SAYS_WORKLOAD.test(text))
    .flatMap((manifest) => {
      const { file, text, isTemplate, isExample } = manifest;
      // ytt's templates are YAML, with their code in comments.
      if (isTemplate || /^#@ /m.test(text)) return templateOf(manifest);
      // Only these are parsed, and not the CRDs that may lie beside them.
      const documents = text.split(/^---.*\n/m).filter((document) => SAYS_WORKLOAD.test(document));
      const objects = documents.flatMap((document) => attempt(() => parseManifests(document, file)) ?? []);
      return objects.flatMap((object) => workloadOf(object, file, isExample));
    });
}

export interface Identity {
  readonly names: readonly string[];
  /** It is the project's operator, so a workload named like one, or like the project, is its own too. */
  readonly project: string | undefined;
  /** The names of the programs beside it, whose workloads are not its own. */
  readonly neighbours: readonly string[];
}

/** The workload that runs this program. Of several forms of it, a kustomization or a plain file needs no Helm. */
export function ownWorkload(
  workloads: readonly Workload[],
  { names, project, neighbours }: Identity,
): Workload | undefined {
  const ownWords = [...names, project].join(' ');
  const isBeside = ({ labels }: Workload) =>
    (labels.join(' ').match(BESIDE) ?? []).some((word) => !ownWords.includes(word.replace(/s$/, '')));
  const looksLikeOperator = ({ labels, hasAccount, isExample }: Workload) =>
    !!project &&
    !labels.some((label) => neighbours.some((name) => `-${label}-`.includes(`-${name}-`))) &&
    (isNamedIn(labels, [project]) || isNamedIn(labels, ROLES) || (hasAccount && !isExample));
  const isScaffolded = ({ file, definition }: Workload) =>
    basename(dirname(file)) === 'manager' && !!definition;
  /** The first that tells two apart decides. */
  const merits = (each: Workload) => [
    isNamedIn(each.labels, names) || isScaffolded(each),
    !each.isExample,
    // One program may run under several subcommands, each in a workload of its own.
    isNamedIn(each.labels.slice(0, 1), [...names, project ?? '', ...ROLES]),
    !!each.definition && !/\$\{\w+\}/.test(JSON.stringify(each.definition)),
    isScaffolded(each),
    each.hasAccount,
  ];
  const score = (each: Workload) => merits(each).reduce((sum, holds) => sum * 2 + Number(holds), 0);
  return workloads
    .filter((each) => !isBeside(each) && (isNamedIn(each.labels, names) || looksLikeOperator(each)))
    .toSorted(
      (one, other) =>
        score(other) - score(one) ||
        one.labels[0]!.length - other.labels[0]!.length ||
        basename(one.file).length - basename(other.file).length,
    )[0];
}
