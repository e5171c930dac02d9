import { expect } from 'chai';
import * as fc from 'fast-check';
import { KdevproxyError } from '../../src/base/errors.js';
import { crdsAmong, differ } from '../../src/features/manifests/crd-files.js';
import { webhooksAmong } from '../../src/features/manifests/webhooks.js';
import { foreignKubeconfig } from '../../src/runner/environment/environment.js';
import { damaged, seeded } from '../support/arbitraries.js';
import { widgetCrd } from './support.js';

describe("the runner's parsers", () => {
  const configuration = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'hooks' },
    webhooks: [
      { name: 'a', clientConfig: { service: { path: '/a' } } },
      { name: 'b', clientConfig: { url: 'https://127.0.0.1:1/b' } },
    ],
  };
  for (const [what, among, whole] of [
    ['CRD', crdsAmong, widgetCrd('example.com', { size: { type: 'integer' } })],
    ['webhook configuration', webhooksAmong, configuration],
  ] as const) {
    it(`take a damaged ${what}, or name its file and field`, () => {
      expect(among([{ file: 'my.yaml', object: whole }])).to.have.length(1);
      const property = fc.property(damaged(whole), (object) => {
        try {
          among([{ file: 'my.yaml', object }]);
        } catch (error) {
          expect(error).to.be.instanceOf(KdevproxyError);
          expect((error as Error).message).to.match(
            /^my\.yaml has an invalid \w+: (apiVersion|metadata|spec|webhooks)/,
          );
        }
      });
      fc.assert(property, seeded(1000));
    });
  }

  it('see any added field or changed default of a CRD, whatever the field is called', () => {
    const names = fc.constantFrom(
      'size',
      'default',
      'enum',
      'properties',
      'required',
      'additionalProperties',
    );
    const values = fc.constantFrom<unknown>(false, true, '', 'a', 0, [], {}, { a: false }, { a: '' });
    const specOf = (path: string[], leaf: object) =>
      widgetCrd('example.com', {
        top: path.reduce((inner, name) => ({ type: 'object', properties: { [name]: inner } }), leaf),
      }).spec;
    const property = fc.property(
      fc.array(names, { maxLength: 3 }),
      names,
      values,
      values,
      (path, name, one, other) => {
        expect(differ(specOf(path, { default: one }), specOf(path, { default: other }))).to.equal(
          one !== other,
        );
        expect(differ(specOf(path, {}), specOf(path, { properties: { [name]: {} } }))).to.equal(true);
        expect(differ(specOf(path, {}), specOf(path, { nullable: false, required: [] }))).to.equal(false);
      },
    );
    fc.assert(property, seeded(1000));
  });

  it('find a foreign kubeconfig among any arguments, and never ours', () => {
    const words = fc.array(fc.stringMatching(/^[a-j =-]{0,8}$/));
    const forms = fc.constantFrom(
      ['--kubeconfig', '%'],
      ['-kubeconfig=%'],
      ['KUBECONFIG=%'],
      ['x --kubeconfig "%" y'],
    );
    const property = fc.property(
      words,
      forms,
      words,
      fc.stringMatching(/^\/[a-z./]{1,9}$/),
      (before, form, after, path) => {
        const found = (named: string) =>
          foreignKubeconfig(
            [...before, ...form.map((word) => word.replace('%', named)), ...after],
            '/OUR dir/config',
          );
        expect([found(path), found('/OUR dir/config')]).to.eql([path, undefined]);
      },
    );
    fc.assert(property, seeded(500));
  });
});
