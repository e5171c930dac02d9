import { expect } from 'chai';
import {
  createGreeting,
  greetings,
  installGreetings,
  OPERATOR,
  untilReconciled,
} from '../support/operator.js';
import { ROOT, startCli } from '../support/processes.js';
import { direct, newNamespace, sharedSandbox } from '../support/sandbox.js';

async function runOperator(folder: string, namespace: string) {
  const { kubeconfigPath } = await sharedSandbox();
  return startCli(['run', '--kubeconfig', kubeconfigPath, '-n', namespace, '--no-watch', folder]);
}

describe('the loop warning', () => {
  it('catches the looping operator, once', async () => {
    const namespace = await newNamespace();
    const cli = await runOperator(`${ROOT}fixtures/looping-operator`, namespace);
    await cli.waitFor(/write loop/);
    await cli.waitFor(/update configmaps \S+ 200/, 110);
    const warnings = (await cli.stop()).stderr.match(/warning: .*/g)!;
    expect(warnings).to.have.length(1);
    expect(warnings[0])
      .to.include(`write loop on configmaps ${namespace}/restless`)
      .and.match(/changing: data\.lastReconciled$/);
  });

  it('leaves the example operator alone, through more writes than make a loop', async () => {
    await installGreetings('c-m-east');
    const namespace = await newNamespace();
    const cli = await runOperator(OPERATOR, namespace);
    const names = Array.from({ length: 15 }, (_, index) => `hello-${index}`);
    await Promise.all(
      names.map(async (name) => {
        await createGreeting('c-m-east', namespace, name);
        await untilReconciled('c-m-east', namespace, name);
        await direct('c-m-east').patch(`${greetings(namespace)}/${name}`, { spec: { message: 'again' } });
        await untilReconciled('c-m-east', namespace, name);
      }),
    );
    await cli.waitFor(/ (create|update) \S+ \S+ 20[01] /, 60);
    expect((await cli.stop()).stderr)
      .to.include('summary of calls')
      .and.not.match(/loop|warning/);
  });
});
