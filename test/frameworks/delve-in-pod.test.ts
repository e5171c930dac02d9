import { delimiter } from 'node:path';
import { expect } from 'chai';
import { freePort } from '../../src/base/loopback.js';
import { tempFolder } from '../support/cleanup.js';
import { isRunning } from '../support/processes.js';
import { findProgram } from '../support/programs.js';
import { expectCleanEnd, needPrograms, PATIENCE_MS, runInSandbox } from './support.js';
import { delveFolder } from './toolchains.js';

const MAIN = `package main

import (
	"fmt"
	"os"
	"time"
)

func main() {
	namespace, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	status, _ := os.ReadFile("/proc/self/status")
	fmt.Printf("%sin %q as %d\\n", status, namespace, os.Getpid())
	time.Sleep(time.Hour)
}
`;

describe('Delve under --in-pod', function () {
  this.timeout(PATIENCE_MS);

  it("traces an operator that has a pod's files, and ends with it", async function () {
    needPrograms(this, 'go', 'bwrap');
    const cwd = tempFolder({ 'go.mod': 'module example.com/operator\n\ngo 1.22\n', 'main.go': MAIN });
    const PATH = findProgram('dlv') ? process.env.PATH : (await delveFolder()) + delimiter + process.env.PATH;
    const args = ['--in-pod', '--debug', '--debug-port', `${await freePort()}`, '.'];
    const running = runInSandbox(args, { cwd, env: { PATH } });
    await running.started();
    const [, tracer, namespace, pid] = await running.waitFor(/TracerPid:\s+(\d+)[^]*^in "(.*)" as (\d+)/m);
    expect([tracer !== '0', namespace]).to.eql([true, 'default']);
    await expectCleanEnd(running, 1);
    expect(isRunning(pid)).to.equal(false);
  });
});
