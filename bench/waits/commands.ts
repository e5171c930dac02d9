import { startOperator, startProxy, startSandbox } from '../../src/index.js';
import { CLI, ROOT } from '../../test/support/processes.js';
import { findProgram } from '../../test/support/programs.js';
import { LANGUAGES, writeProject } from './languages.js';
import { launch, type Timings } from './timings.js';

/** One object in the cluster for every so many files in the project. */
const FILES_PER_OBJECT = 10;

const importing = (name: string) => ['node', '--input-type=module', '-e', `await import('${name}')`];

/** In the example's folder. A command with a text is timed until it prints that, and then until Ctrl-C has ended it. */
const COMMANDS: [title: string, argv: string[], ready?: string][] = [
  ['--help', [CLI, '--help']],
  ['init --print', [CLI, 'init', '--print']],
  ['doctor', [CLI, 'doctor']],
  ['serve', [CLI, 'serve', '--port=0'], 'Starting to serve'],
  ['run -- true', [CLI, 'run', '--', 'true']],
  ['sandbox', [CLI, 'sandbox'], 'Ctrl-C stops'],
  ['run --sandbox', [CLI, 'run', '--sandbox', '.'], 'build-0'],
  ['test -- true', [CLI, 'test', '.', '--', 'true']],
  ['importing kdevproxy', importing(`${ROOT}dist/index.js`)],
  ['importing @kubernetes/client-node', importing('@kubernetes/client-node')],
  ['node with nothing to do', importing('node:fs')],
  ['kubectl --help', ['kubectl', '--help']],
  ['kubectl proxy', ['kubectl', 'proxy', '--port=0'], 'Starting to serve'],
];

export async function timeCommands(timings: Timings, files: number): Promise<void> {
  const project = await writeProject(LANGUAGES.node, files);
  await using sandbox = await startSandbox();
  for (let round = 0; round < timings.rounds; round++) {
    for (const [title, argv, ready] of COMMANDS.filter(
      ([, [program]]) => findProgram(program!) ?? program === CLI,
    )) {
      const running = await timings.of(title, async () => {
        const command = launch(argv, project, { KUBECONFIG: sandbox.kubeconfigPath });
        await command.until(ready);
        return command;
      });
      if (ready) await timings.of(`${title}, Ctrl-C`, running.pressCtrlC);
    }
  }
}

export async function timeLibrary(timings: Timings, files: number): Promise<void> {
  const project = await writeProject(LANGUAGES.node, files);
  const objects = Array.from({ length: files / FILES_PER_OBJECT + 1 }, (_, index) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `left-${index}` },
  }));
  for (let round = 0; round < timings.rounds; round++) {
    const sandbox = await timings.of('startSandbox', () => startSandbox());
    const proxy = await timings.of('startProxy', () => startProxy({ sandbox, crds: `${project}/crd.yaml` }));
    const operator = await timings.of('startOperator', () => startOperator(project, { proxy }));
    await timings.of('restart', () => operator.restart());
    await timings.of("the operator's close", () => operator.close());
    await timings.of(`apply of ${objects.length} objects`, () => proxy.clusters[0]!.direct.apply(objects));
    await timings.of('reset', () => sandbox.reset());
    await timings.of("the proxy's close", () => proxy.close());
    await timings.of("the sandbox's close", () => sandbox.close());
  }
}
