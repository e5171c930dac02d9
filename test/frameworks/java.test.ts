import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { startOperator } from '../../src/index.js';
import { closeAfterTest } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { start } from '../support/processes.js';
import { findProgram } from '../support/programs.js';
import { direct, newNamespace, sharedSandbox, until } from '../support/sandbox.js';
import {
  copyOfFixture,
  expectCleanEnd,
  expectReconcileAndRestart,
  needPrograms,
  note,
  pathWith,
  PATIENCE_MS,
  runInSandbox,
} from './support.js';
import { edit, gradleFolder } from './toolchains.js';

const SOURCE = 'src/main/java/example/NoteOperator.java';

describe('Java Operator SDK', function () {
  this.timeout(PATIENCE_MS);

  it('is built by Maven, leads, reconciles and restarts', async function () {
    needPrograms(this, 'java', 'mvn');
    const cwd = copyOfFixture('java');
    const running = runInSandbox(['.'], { cwd });
    await running.started();
    await running.until('lease/java-notes', 'create');
    await expectReconcileAndRestart(running, 'java', join(cwd, SOURCE));
    expect(running.servedWarm()).to.include('notes');
  });

  it('gets its initial events warm, over WebSocket, where it is told to stream its lists', async function () {
    needPrograms(this, 'java', 'mvn');
    const cwd = copyOfFixture('java');
    const [context, { kubeconfigPath: kubeconfig }] = ['c-m-west', await sharedSandbox()];
    const namespace = await newNamespace(context);
    const fabric8 = 'new io.fabric8.kubernetes.client';
    const client = `${fabric8}.KubernetesClientBuilder().withConfig(${fabric8}.ConfigBuilder().withWatchList(true).build())`;
    edit(join(cwd, SOURCE), 'config -> config', `config -> config.withKubernetesClient(${client}.build())`);
    const crds = [join(cwd, 'target/classes/META-INF/fabric8')];
    const operator = closeAfterTest(
      await startOperator(cwd, { kubeconfig, contexts: [context], namespace, crds }),
    );
    const notes = `/apis/java.example.com/v1/namespaces/${namespace}/notes`;
    const seenBy = (word: string) =>
      until(context, `${notes}/one`, ({ metadata }) => metadata.annotations['seen-by'] === word);
    await operator.proxy.nextCall({ verb: 'watch', resource: 'notes' }, { timeoutMs: PATIENCE_MS });
    await direct(context).create(notes, note('java', 'one'));
    await seenBy('first-build');
    for (const [from, to] of [
      ['first-build', 'second-build'],
      ['second-build', 'third-build'],
    ] as const) {
      edit(join(cwd, SOURCE), from, to);
      await seenBy(to);
    }
    const { query, status, cached } = operator.proxy.calls({ verb: 'watch', resource: 'notes' }).at(-1)!;
    expect([query.includes('sendInitialEvents=true'), status, cached]).to.eql([true, 101, true]);
  });

  it('is built by Gradle, stops at a breakpoint, and restarts from there with the same port', async function () {
    needPrograms(this, 'java', 'jdb', findProgram('micromamba') ? 'micromamba' : 'gradle');
    const [cwd, port] = [copyOfFixture('java'), await sparePort()];
    rmSync(join(cwd, 'pom.xml'));
    const env = { GRADLE_OPTS: '-Dorg.gradle.daemon=false', PATH: await pathWith('gradle', gradleFolder) };
    const running = runInSandbox(['--debug', '--debug-port', `${port}`, '.'], { cwd, env });
    await running.started();
    await running.until('lease/java-notes', 'create');
    const jdb = start('jdb', ['-attach', `127.0.0.1:${port}`]);
    jdb.child.stdin.write(
      'stop in example.NoteOperator.reconcile(example.Note,io.javaoperatorsdk.operator.api.reconciler.Context)\n',
    );
    await jdb.waitFor(/Set breakpoint/);
    await running.create(note('java', 'one'));
    await jdb.waitFor(/Breakpoint hit: .*NoteOperator\.reconcile/);
    edit(join(cwd, SOURCE), 'first-build', 'second-build');
    await running.until('note/one', 'jsonpath={.metadata.annotations.seen-by}=second-build');
    expect(running.seen.output.match(new RegExp(`dt_socket at address: ${port}`, 'g'))).to.have.length(2);
    await expectCleanEnd(running, 2);
  });
});
