import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { freePort } from '../../src/sandbox/loopback.js';
import { findProgram } from '../support/programs.js';
import {
  copyOfFixture,
  expectReconcileAndRestart,
  needPrograms,
  pathWith,
  PATIENCE_MS,
  runInSandbox,
} from './support.js';
import { gradleFolder } from './toolchains.js';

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

  it('is built by Gradle, and answers a debugger', async function () {
    needPrograms(this, 'java', findProgram('micromamba') ? 'micromamba' : 'gradle');
    const [cwd, port] = [copyOfFixture('java'), await freePort()];
    rmSync(join(cwd, 'pom.xml'));
    const env = { GRADLE_OPTS: '-Dorg.gradle.daemon=false', PATH: await pathWith('gradle', gradleFolder) };
    const running = runInSandbox(['--debug', '--debug-port', `${port}`, '.'], { cwd, env });
    await running.started();
    await running.until('lease/java-notes', 'create');
    const socket = connect(port, '127.0.0.1').on('error', () => {});
    socket.write('JDWP-Handshake');
    expect(String((await once(socket, 'data'))[0])).to.match(/^JDWP-Handshake/);
    await expectReconcileAndRestart(running, 'java', join(cwd, SOURCE));
  });
});
