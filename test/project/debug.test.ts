import { on, once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { WebSocket } from 'ws';
import { listenOnLoopback } from '../../src/base/loopback.js';
import { startRun } from '../runner/support.js';
import { afterTest, closeAfterTest, tempFolder } from '../support/cleanup.js';
import { sparePort } from '../support/ports.js';
import { planned, refusal } from './support.js';

const operator = (word: string) =>
  `process.on('SIGTERM', () => process.exit());\nconsole.log('up ${word}');\nsetInterval(() => {\n  Math.random();\n}, 20);\n`;
const BUILD = `node -p "'built with [' + process.env.NODE_OPTIONS + ']'"`;
const PACKAGE = JSON.stringify({ scripts: { build: BUILD, start: 'node op.js' } });

/** Sets a breakpoint through the inspector's protocol, and gives the line at which the program stops. */
async function stopAtLine(port: number, lineNumber: number): Promise<number | undefined> {
  const [target]: any = await (await fetch(`http://127.0.0.1:${port}/json`)).json();
  const socket = new WebSocket(target.webSocketDebuggerUrl).on('error', () => {});
  afterTest(() => socket.terminate());
  await once(socket, 'open');
  socket.send(JSON.stringify({ id: 1, method: 'Debugger.enable' }));
  socket.send(
    JSON.stringify({
      id: 2,
      method: 'Debugger.setBreakpointByUrl',
      params: { urlRegex: 'op\\.js$', lineNumber },
    }),
  );
  for await (const [data] of on(socket, 'message')) {
    const { method, params } = JSON.parse(data);
    if (method === 'Debugger.paused') return params.callFrames[0].location.lineNumber;
  }
  return undefined;
}

describe('--debug', () => {
  it('stops Node at a breakpoint, and restarts it from there on the same port, whatever the grace', async () => {
    const [cwd, port] = [tempFolder({ 'package.json': PACKAGE, 'op.js': operator('v1') }), await sparePort()];
    const running = await startRun(['--debug', '--debug-port', `${port}`, '--grace', '600', '.'], { cwd });
    await running.waitFor(/up v1/);
    expect(await stopAtLine(port, 3)).to.equal(3);
    writeFileSync(join(cwd, 'op.js'), operator('v2'));
    await running.waitFor(/up v2/);
    expect(await stopAtLine(port, 3)).to.equal(3);
    const { status, stderr } = await running.stop();
    expect([status, stderr.match(/Debugger listening/g)?.length]).to.eql([0, 2]);
    expect(stderr)
      .to.include(`debugging with Node's inspector on 127.0.0.1:${port}`)
      .and.not.include('warning');
  });

  it("does not pause the build for the user's own --inspect-brk", async () => {
    const cwd = tempFolder({ 'package.json': PACKAGE, 'op.js': operator('v1') });
    const running = await startRun(['-e', 'NODE_OPTIONS=--inspect-brk=0 --no-warnings', '.'], { cwd });
    await running.waitFor(/built with \[--no-warnings\][^]*started the operator/);
    await running.waitFor(/Debugger listening/);
  });

  const scripts = [
    ['tsc && node --trace-warnings a.js', /tsc && node --inspect=127\.0\.0\.1:\d+ --trace/],
    ['A=1 tsx watch a.ts', /tsx watch --inspect=\S+ a\.ts/],
    ['ts-node a.ts', /ts-node a\.ts.* NODE_OPTIONS=--inspect=/],
  ] as const;
  for (const [start, expected] of scripts) {
    it(`finds its place in "${start}"`, async () => {
      const { build } = await planned({ 'package.json': JSON.stringify({ scripts: { start } }) }, '', {
        debugPort: 0,
      });
      const built = await build();
      expect(`${built.start} NODE_OPTIONS=${built.env.NODE_OPTIONS}`).to.match(expected);
    });
  }

  it('refuses a port that is taken, and a program that it has no debugger for', async () => {
    const debugPort = await listenOnLoopback(closeAfterTest(createServer()));
    expect(await refusal(planned({ 'op.js': '' }, 'op.js', { debugPort }))).to.match(
      /^LISTEN_FAILED: .*port \d+/,
    );
    const { build } = await planned({ op: '#!/bin/sh' }, 'op', { debugPort: 0 });
    expect(await refusal(build())).to.match(/^INVALID_OPTION: --debug knows no debugger/);
  });
});
