import { once } from 'node:events';
import { readlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { expect } from 'chai';
import { poll } from '../../src/base/waiting.js';
import { needNamespaces } from '../features/network/support.js';
import { tempFolder } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { isRunning } from '../support/processes.js';
import { findProgram } from '../support/programs.js';
import { expectCleanEnd, needPrograms, PATIENCE_MS, runInSandbox } from './support.js';
import { delveFolder, edit } from './toolchains.js';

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

const pathWithDelve = async () =>
  findProgram('dlv') ? process.env.PATH : (await delveFolder()) + delimiter + process.env.PATH;

/** Gives the pid of the program that it has halted. */
async function haltAt(port: number): Promise<number> {
  const socket = connect(port, '127.0.0.1');
  socket.write(JSON.stringify({ method: 'RPCServer.Command', params: [{ name: 'halt' }], id: 1 }));
  const [answer] = await once(socket, 'data').finally(() => socket.destroy());
  return JSON.parse(answer).result.State.Pid;
}

describe('Delve in a namespace', function () {
  this.timeout(PATIENCE_MS);

  it("traces an operator that has a pod's files, and ends with it", async function () {
    needPrograms(this, 'go', 'bwrap');
    const cwd = tempFolder({ 'go.mod': 'module example.com/operator\n\ngo 1.22\n', 'main.go': MAIN });
    const args = ['--in-pod', '--debug', '--debug-port', `${await sparePort()}`, '.'];
    const running = runInSandbox(args, { cwd, env: { PATH: await pathWithDelve() } });
    await running.started();
    const [, tracer, namespace, pid] = await running.waitFor(/TracerPid:\s+(\d+)[^]*^in "(.*)" as (\d+)/m);
    expect([tracer !== '0', namespace]).to.eql([true, 'default']);
    await expectCleanEnd(running, 1);
    expect(isRunning(pid)).to.equal(false);
  });

  it("is reached from outside the cluster's network, also after a restart", async function () {
    needPrograms(this, 'go');
    needNamespaces(this);
    const cwd = tempFolder({ 'go.mod': 'module example.com/operator\n\ngo 1.22\n', 'main.go': MAIN });
    const port = await sparePort();
    const args = ['--cluster-network', '--debug', '--debug-port', `${port}`, '.'];
    const running = runInSandbox(args, { cwd, env: { PATH: await pathWithDelve() } });
    const halt = () => poll(() => haltAt(port).catch(() => false as const), { pauseMs: 50 });
    const [, first] = await running.waitFor(/^in ".*" as (\d+)/m);
    expect(readlinkSync(`/proc/${first}/ns/net`)).not.to.equal(readlinkSync('/proc/self/ns/net'));
    expect(await halt()).to.equal(Number(first));
    edit(join(cwd, 'main.go'), '%sin', '%sagain in');
    const [, second] = await running.waitFor(/^again in ".*" as (\d+)/m);
    expect(await halt()).to.equal(Number(second));
    await expectCleanEnd(running, 2);
  });
});
