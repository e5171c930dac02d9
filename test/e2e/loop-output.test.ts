import { expect } from 'chai';
import { startOperator } from '../../src/session/operator.js';
import { finishRun, runArgs, startRun } from '../runner/support.js';
import { closeAfterTest, tempFolder } from '../support/cleanup.js';
import { startOnTerminal } from '../support/processes.js';
import { sharedSandbox } from '../support/sandbox.js';

const NO_KIND = `echo 'no matches for kind "Widget" in version "a.io/v1"' >&2`;

describe("an operator's output", () => {
  it('still goes to a terminal, and gives a crash the hint that fits', async function () {
    const cwd = tempFolder({
      op: `#!/bin/sh\n[ -t 1 ] && [ -t 2 ] && printf '\\033[32mon a terminal\\n'\n${NO_KIND}\nexit 1`,
    });
    const running = startOnTerminal(this, await runArgs(['./op', '--', '--leader-elect']), { cwd });
    await running.waitFor(/exited with status 1[^]*the kind Widget.*--crds[^]*restarting in 1 s/);
    running.type('q');
    const { stdout } = await running.done;
    expect(stdout)
      .to.include('\u001B[32mon a terminal\r\n')
      .and.not.match(/\0|leader election/);
  });

  it('passes through pipes as it is, also by the name /dev/stderr', async () => {
    const cwd = tempFolder({ op: `#!/bin/sh\n[ -t 1 ] || printf 'no line end'\necho by name > /dev/stderr` });
    const { stdout, stderr } = await finishRun(['--no-watch', './op'], { cwd });
    expect(stdout).to.equal('no line end');
    expect(stderr).to.match(/^by name\n.*exited with status 0/m);
  });

  it('gets a hint at a failed look-up of a Service, while it runs on', async () => {
    const cwd = tempFolder({ op: '#!/bin/sh\necho "lookup db.shop.svc: no such host"\nexec sleep 600' });
    await (await startRun(['./op'], { cwd })).waitFor(/--cluster-network.*--forward shop\/db:PORT/);
  });

  it('is whole in the library once the operator has ended', async () => {
    const { kubeconfigPath: kubeconfig } = await sharedSandbox();
    const operator = closeAfterTest(
      await startOperator(['sh', '-c', 'echo; echo >&2'], { kubeconfig, watch: false }),
    );
    await operator.done;
    expect(operator.output).to.equal('\n\n');
  });
});
