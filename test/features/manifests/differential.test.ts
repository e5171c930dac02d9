import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { parse } from 'lossless-json';
import { explain } from '../../../src/base/errors.js';
import { runScript, widgetCrd } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';
import { run } from '../../support/processes.js';
import { needProgram } from '../../support/programs.js';
import { sandboxProxy } from '../../support/proxied.js';
import { newNamespace, sharedSandbox } from '../../support/sandbox.js';
import { asOnSandbox, east, groupForTest, MUTATING, webhookFor, yaml } from './support.js';

const SCALARS =
  `0644 0o17 0O17 -010 08 0x1F 0X1f 0b101 -0b11 +12 1_200 1__0 _1 0_7 00 1e3 1E+3 1. .5 -.5 +.5e1 1_0.5 .5_0 ._5
  1e999 1e21 0.1 1.10 1:30 9007199254740993 9223372036854775807 -9223372036854775808 9223372036854775808
  18446744073709551616 0x7fffffffffffffff y Y yes Yes YES yEs on OFF n No true TRUE tRUE 2024-01-01 2024-01-01T10:00:00Z
  "0644" 'yes' 500m 1Gi = << nan .infinity`.split(/\s+/);

/** Every way to write a value that YAML's versions and parsers disagree on. */
const ODD = [
  ...SCALARS.map((scalar, index) => `s${index}: ${scalar}`),
  'tags: [!!str 12, !!int "0644", !!float 3, !!binary aGk=, !mine 7, !mine [1], !mine {a: 1}]',
  'nulls: [~, null, Null, nULL]',
  'keys: {y: 1, off: 2, 0644: 3, 1.5: 4, "n": 5}',
  'twice: {a: 1, a: 2}',
  'base: &base {a: 1, b: 1}',
  'merged: [{<<: *base, a: 2}, {a: 2, <<: *base}, {<<: [{a: 3}, *base]}, {"<<": *base}]',
  'escapes: "\\x41\\u00e9\\t\\_\\N"',
  'folded: >+\n  a\n  b\n\n   c\n',
  'touching: "x"#comment',
].join('\n');

const indented = (block: string, width: number) => block.replace(/^(?=.)/gm, ' '.repeat(width));
const MARGIN = 'margin: "a\nb"';
const ANY = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** With every number as it is spelled. */
const exact = (json: string): any => parse(json, null, (spelling) => `number ${spelling}`);
const stored = async (path: string) => exact(await text(await east.open('GET', path)));

describe('manifests, compared with kubectl', () => {
  let kubectl: (file: string, verb?: string) => ReturnType<typeof run>;
  let group: string;
  let crdPath: string;
  let namespace: string;
  const fileWith = (content: string | Buffer) => `${tempFolder({ 'm.yaml': content })}/m.yaml`;
  const crdWith = (schema: string) =>
    yaml(widgetCrd(group, { spec: 'HERE' })).replace(/^( *)spec: HERE$/m, (_, margin) => {
      return `${margin}spec:\n${indented(schema, margin.length + 2)}`;
    });

  async function kubectlsReading(file: string, verb?: string) {
    const { status, stdout, stderr } = await kubectl(file, verb);
    expect(status, stderr).to.equal(0);
    return exact(stdout);
  }

  before(async function () {
    const program = needProgram(this, 'kubectl');
    const env = { KUBECONFIG: (await sharedSandbox()).kubeconfigPath, KUBECACHEDIR: tempFolder() };
    namespace = await newNamespace();
    kubectl = (file, verb = 'create') =>
      run(program, [verb, '--dry-run=server', '-n', namespace, '-o', 'json', '-f', file], { env });
  });
  beforeEach(() => ({ group, crdPath } = groupForTest()));

  it('--crds stores the same schema, and then sees no difference but one in the last digit', async () => {
    const content = crdWith(`${yaml(ANY)}maxProperties: 1_200\ndefault:\n${indented(ODD, 2)}`).replace(
      'served: true',
      'served: yes',
    );
    const crds = fileWith(content);
    const { spec } = await kubectlsReading(crds);
    await runScript('true', { crds });
    expect((await stored(crdPath)).spec).to.eql(spec);
    expect(spec.versions[0].schema.openAPIV3Schema.properties.spec.default.s0).to.equal('number 420');
    expect((await runScript('true', { crds, readOnly: true })).warnings).to.eql([]);
    const changed = fileWith(content.replace('9223372036854775807', '9223372036854775806'));
    expect((await runScript('true', { crds: changed, readOnly: true })).warnings.join()).to.include(
      'differs',
    );
  });

  it('--apply stores the same object, also as Windows saves it', async () => {
    await runScript('true', { crds: fileWith(crdWith(yaml(ANY))) });
    const head = `apiVersion: ${group}/v1\nkind: Widget\nmetadata: {name: w}`;
    const content = `\ufeff# mine\n---\n${head}\nspec:\n${indented(ODD, 2)}\n  ${MARGIN}\n--- # end\n`;
    const apply = fileWith(Buffer.from(content.replaceAll('\n', '\r\n'), 'utf16le'));
    const { spec } = await kubectlsReading(apply);
    await asOnSandbox({ namespace, apply });
    expect((await stored(`/apis/${group}/v1/namespaces/${namespace}/widgets/w`)).spec).to.eql(spec);
  });

  it('--apply passes over a key with no value', async () => {
    const properties = { a: { type: 'string' }, b: { type: 'object' }, c: { type: 'string' }, any: ANY };
    await runScript('true', { crds: fileWith(crdWith(yaml({ type: 'object', properties }))) });
    const head = `apiVersion: ${group}/v1\nkind: Widget\nmetadata: {name: w}`;
    const apply = fileWith(
      `${head}\nspec:\n  a: x\n  b:\n    # later\n  c: ~\n  any: {a: null, b: [null, {c: null}]}`,
    );
    const { spec } = await kubectlsReading(apply, 'apply');
    await asOnSandbox({ namespace, apply });
    expect((await stored(`/apis/${group}/v1/namespaces/${namespace}/widgets/w`)).spec).to.eql(spec);
  });

  it('--webhooks stores the same hook, but for its address', async () => {
    const webhooks = fileWith(
      yaml(webhookFor(group)).replace('sideEffects:', 'timeoutSeconds: 010\n    sideEffects:'),
    );
    const [theirs] = (await kubectlsReading(webhooks)).webhooks;
    await (await asOnSandbox({ webhooks })).launch();
    const [ours] = (await stored(`${MUTATING}/${group}`)).webhooks;
    expect({ ...ours, clientConfig: null }).to.eql({
      ...theirs,
      clientConfig: null,
      timeoutSeconds: 'number 8',
    });
  });

  const RBAC = 'rbac.authorization.k8s.io/v1';
  const ROLE = `apiVersion: ${RBAC}\nkind: ClusterRole\nmetadata:\n  name: r\nrules:\n- apiGroups: [""]\n  resources: [nodes]\n  verbs: [list]\n`;

  it('--rbac-check reads the same rules', async () => {
    const rbacCheck = fileWith(`${ROLE}  <<: {resources: [pods]}\n`);
    expect((await kubectlsReading(rbacCheck)).rules[0].resources).to.eql(['pods']);
    const { api, proxy } = await sandboxProxy({ rbacCheck });
    for (const resource of ['pods', 'nodes']) await api.get(`/api/v1/${resource}`);
    expect(proxy.failedChecks).to.eql(['list nodes cluster-wide']);
  });

  const CONFIG_MAP = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\ndata:\n  a: b\n';
  const GOOD = {
    crds: () => crdWith('type: integer\nmaximum: 5'),
    webhooks: () => yaml(webhookFor(group)),
    apply: () => CONFIG_MAP,
    rbacCheck: () => ROLE,
  };
  const MISTAKES: [flag: keyof typeof GOOD, right: string | RegExp, wrong: string, said: string][] = [
    ['crds', 'maximum', 'maximun', 'maximun'],
    ['crds', 'maximum: 5', 'maximum: .inf', '.inf'],
    ['crds', 'metadata:', 'metadata:\n  lables: {a: b}', 'lables'],
    ['crds', /^spec:/m, 'spce:', 'spce'],
    ['crds', /^kind:/m, 'knid:', 'without a kind'],
    ['crds', 'maximum: 5', '{{- if .Values.max }}\nmaximum: 5\n{{- end }}', 'is a template'],
    ['crds', 'Definition', 'Definitions', 'unknown kind'],
    ['webhooks', 'WebhookConf', 'WebHookConf', 'unknown kind'],
    ['webhooks', 'sideEffects:', 'timeoutSecond: 1\n    sideEffects:', 'timeoutSecond'],
    ['webhooks', 'path:', 'paht:', 'paht'],
    ['webhooks', 'webhooks:', 'webhoks:', 'webhoks'],
    ['apply', /^data:/m, 'dta:', 'dta'],
    ['apply', 'a: b', 'a: yes', '.data.a'],
    ['apply', 'a: b', 'a: {{ .Values.a }}', 'is a template'],
    ['apply', 'name: c', 'name: 010', 'metadata.name'],
    ['rbacCheck', /$/, `---\napiVersion: ${RBAC}\nkind: Rolebinding\nroleRef: {}`, 'Write RoleBinding'],
    ['rbacCheck', 'rules:', 'rulez:', 'rulez'],
    ['rbacCheck', 'name: r', 'name: r\n  namspace: a', 'namspace'],
    ['rbacCheck', 'verbs:', 'resourceNames: [on]\n  verbs:', 'must be text'],
  ];
  for (const [flag, right, wrong, said] of MISTAKES) {
    it(`${flag}: both refuse ${JSON.stringify(wrong)}`, async () => {
      const file = fileWith(GOOD[flag]().replace(right, wrong));
      const ours = async () =>
        flag === 'rbacCheck'
          ? sandboxProxy({ [flag]: file })
          : (await asOnSandbox({ namespace, [flag]: file })).launch();
      const [theirs, error] = await Promise.all([kubectl(file), failureOf(ours())]);
      expect(theirs.status, theirs.output).to.equal(1);
      expect(error.code).to.equal('INVALID_FILE');
      expect(explain(error)).to.include(said);
    });
  }
});
