// What CRDs and a chart add to a start and to a save, beside kubectl and helm. `npm run bench:manifests -- [crds|chart] [SIZE...]`.
import { execFile } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { dump } from 'js-yaml';
import { type Logger, type Sandbox, startProxy, startSandbox } from '../src/index.js';

const FIELDS_IN_500_KB = 620;
const APPLY = 'kubectl apply --server-side -f';

interface Input {
  readonly sizes: readonly number[];
  readonly files: (size: number) => [name: string, text: string][];
  /** One file with one changed object. */
  readonly edit: [name: string, text: string];
  readonly option: 'crds' | 'apply';
  readonly peer: string;
}

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

function crd(index: number, word = 'first'): [string, string] {
  const description = `The ${word} of the settings.\n${'It is described at some length, as in an API of Pods. '.repeat(7)}`;
  const field = {
    type: 'object',
    description,
    properties: { size: { type: 'integer' }, name: { type: 'string' } },
  };
  const properties = Object.fromEntries(times(FIELDS_IN_500_KB, (number) => [`field${number}`, field]));
  const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object', properties } } };
  const spec = {
    group: `g${index % 10}.example.com`,
    scope: 'Namespaced',
    names: { kind: `Kind${index}`, plural: `kind${index}s` },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
  };
  const metadata = { name: `${spec.names.plural}.${spec.group}` };
  const object = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', metadata, spec };
  return [`${index}.yaml`, dump(object, { noRefs: true })];
}

function template(index: number, word = 'first'): [string, string] {
  const [kind, content] = [
    ['ConfigMap', `data: {word: ${word}}`],
    ['Secret', `stringData: {word: ${word}}`],
    ['ServiceAccount', ''],
  ][index % 3]!;
  return [
    `templates/${index}.yaml`,
    `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: {{ .Chart.Name }}-${index}\n${content}\n`,
  ];
}

const INPUTS: Record<string, Input> = {
  crds: {
    sizes: [50, 200],
    files: (size) => times(size, crd),
    edit: crd(0, 'second'),
    option: 'crds',
    peer: `${APPLY} .`,
  },
  chart: {
    sizes: [75, 300, 1200],
    files: (size) => [['Chart.yaml', 'apiVersion: v2\nname: big\nversion: 0.1.0'], ...times(size, template)],
    edit: template(0, 'second'),
    option: 'apply',
    peer: `helm template . | ${APPLY} -`,
  },
};

async function timed(work: () => Promise<unknown>): Promise<string> {
  const start = performance.now();
  await work();
  return `${((performance.now() - start) / 1000).toFixed(2)} s`;
}

type Contender = (input: Input, folder: string, sandbox: Sandbox, save: () => void) => Promise<string>;

const kdevproxy: Contender = async ({ option }, folder, sandbox, save) => {
  const log = new EventEmitter();
  const info = (line: string) => void log.emit(/^(applied|updated)/.test(line) ? 'written' : 'other');
  const logger: Logger = { debug() {}, info, warn: console.error, error: console.error };
  const before = process.cpuUsage();
  const starting = startProxy({ sandbox, logger, [option]: folder });
  const start = await timed(() => starting);
  const { user, system } = process.cpuUsage(before);
  const saved = await timed(() => (save(), once(log, 'written')));
  const memory = Math.round(process.memoryUsage.rss() / 2 ** 20);
  await (await starting).close();
  return `start ${start}, save ${saved}, ${((user + system) / 1e6).toFixed(1)} s of CPU, ${memory} MiB`;
};

const peer: Contender = async (input, folder, sandbox, save) => {
  const env = { ...process.env, KUBECONFIG: sandbox.kubeconfigPath };
  const apply = () => promisify(execFile)('sh', ['-c', input.peer], { cwd: folder, env });
  return `start ${await timed(apply)}, save ${await timed(() => (save(), apply()))}`;
};

const [only, ...sizes] = process.argv.slice(2);
for (const [name, input] of Object.entries(INPUTS).filter(([each]) => !only || each === only)) {
  for (const size of sizes.length > 0 ? sizes.map(Number) : input.sizes) {
    for (const [title, contender] of Object.entries({ kdevproxy, [input.peer]: peer })) {
      const folder = mkdtempSync(join(tmpdir(), 'bench-manifests-'));
      const write = ([file, text]: [string, string]) => {
        mkdirSync(dirname(join(folder, file)), { recursive: true });
        writeFileSync(join(folder, file), text);
      };
      input.files(size).forEach(write);
      const sandbox = await startSandbox();
      try {
        console.log(
          `${name}, ${size}: ${title}: ${await contender(input, folder, sandbox, () => write(input.edit))}`,
        );
      } finally {
        await sandbox.close();
        rmSync(folder, { recursive: true });
      }
    }
  }
}
