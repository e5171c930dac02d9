import { expect } from 'chai';
import {
  childEnvironment,
  foreignKubeconfig,
  overruledEntries,
  withoutHttpsProxy,
} from '../../../src/runner/environment/environment.js';

const proxy = {
  KUBECONFIG: '/run/ours',
  K8S_AUTH_KUBECONFIG: '/run/ours',
  KDEVPROXY_URL: 'https://127.0.0.1:1234',
};
const sources = (
  inherited: Record<string, string>,
  entries: Record<string, string> = {},
  namespace?: string,
) => ({
  inherited,
  entries: new Map(Object.entries(entries)),
  proxy,
  namespace,
});

describe("the child's environment", () => {
  it('has nothing that leads round the proxy, whoever set it', () => {
    const inherited = {
      KUBECONFIG: '/real',
      KUBERNETES_SERVICE_HOST: 'h',
      K8S_AUTH_API_KEY: 'k',
      HELM_KUBETOKEN: 't',
      HELM_NAMESPACE: 'n',
      A: '1',
    };
    const given = sources(inherited, { KUBECONFIG: '/other', KUBERNETES_MASTER: 'm', A: '2' });
    expect(childEnvironment(given)).to.eql({ ...proxy, HELM_NAMESPACE: 'n', A: '2' });
    expect(overruledEntries(given)).to.eql(['KUBECONFIG', 'KUBERNETES_MASTER']);
  });

  it('has WATCH_NAMESPACE for an explicit namespace, unless the user set it', () => {
    const watched = (...given: Parameters<typeof sources>) =>
      childEnvironment(sources(...given)).WATCH_NAMESPACE;
    expect([
      watched({}),
      watched({}, {}, 'dev'),
      watched({ WATCH_NAMESPACE: '' }, {}, 'dev'),
      watched({}, { WATCH_NAMESPACE: 'x' }, 'dev'),
    ]).to.eql([undefined, 'dev', '', 'x']);
  });

  it('exempts loopback from an HTTP proxy, and keeps the proxy for the rest', () => {
    expect(childEnvironment(sources({ HTTPS_PROXY: 'http://p', no_proxy: '.corp, localhost' }))).to.include({
      HTTPS_PROXY: 'http://p',
      NO_PROXY: '.corp,localhost,127.0.0.1',
      no_proxy: '.corp,localhost,127.0.0.1',
    });
    expect(childEnvironment(sources({ https_proxy: 'http://p', NO_PROXY: '*' }))).to.include({
      NO_PROXY: '*',
    });
    expect(withoutHttpsProxy({ https_proxy: 'http://p' })).to.eql({
      ALL_PROXY: 'http://p',
      all_proxy: 'http://p',
    });
  });
});

describe('a kubeconfig among the arguments', () => {
  const cases: [string[], string | undefined][] = [
    [['--kubeconfig', '/real'], '/real'],
    [['-kubeconfig=/real'], '/real'],
    [['run', 'KUBECONFIG=/real'], '/real'],
    [['-c', 'kubectl --kubeconfig "$HOME/real" get ns'], '$HOME/real'],
    [['-c', 'manager --kubeconfig "$KUBECONFIG"'], undefined],
    [['--kubeconfig', '/run/our config'], undefined],
    [['--authentication-kubeconfig=/real', 'kubeconfig', 'x'], undefined],
  ];
  for (const [args, expected] of cases) {
    it(`is ${expected ?? 'none'} in: ${args.join(' ')}`, () => {
      expect(foreignKubeconfig(args, '/run/our config')).to.equal(expected);
    });
  }
});
