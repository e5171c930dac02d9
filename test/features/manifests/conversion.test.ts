import { expect } from 'chai';
import { runScript } from '../../runner/support.js';
import { tempFolder } from '../../support/cleanup.js';
import { CRDS } from '../../support/operator.js';
import { needProgram } from '../../support/programs.js';
import {
  asOnSandbox,
  conversionTo,
  east,
  groupForTest,
  scaffold,
  service,
  twoVersionCrd,
  yaml,
} from './support.js';

const ADDED = { added: { type: 'string' } };

describe('a conversion webhook', () => {
  let group: string;
  let crdPath: string;
  const live = async () => (await east.get(crdPath)).body.spec;
  beforeEach(() => ({ group, crdPath } = groupForTest()));

  describe('that is deployed', () => {
    const conversion = conversionTo({
      service: { name: 'real', namespace: 'prod', path: '/convert', port: 443 },
    });
    beforeEach(() => east.create(CRDS, twoVersionCrd(group, {}, { conversion })));

    for (const path of ['config/crd/bases', 'config/crd']) {
      it(`is no difference from ${path}, and keeps its address through --overwrite-crds`, async function () {
        needProgram(this, 'kubectl');
        expect((await runScript('true', { crds: `${tempFolder(scaffold(group))}/${path}` })).warnings).to.eql(
          [],
        );
        await runScript('true', {
          crds: `${tempFolder(scaffold(group, ADDED))}/${path}`,
          overwriteCrds: true,
        });
        const spec = await live();
        expect(spec.versions[0].schema.openAPIV3Schema.properties).to.have.property('added');
        expect(spec.conversion).to.eql(conversion);
      });
    }

    it('stays, with a warning, when a file turns it off', async () => {
      const crds = tempFolder({
        'crd.yaml': yaml(twoVersionCrd(group, ADDED, { conversion: { strategy: 'None' } })),
      });
      const { warnings } = await runScript('true', { crds, overwriteCrds: true });
      expect(warnings.join()).to.include('keeps its conversion webhook');
      expect((await live()).conversion).to.eql(conversion);
    });
  });

  it('stays on the sandbox too if someone else has pointed it at this machine', async () => {
    const conversion = conversionTo({ url: 'https://127.0.0.1:1/convert' });
    await east.create(CRDS, twoVersionCrd(group, {}, { conversion }));
    for (const properties of [ADDED, {}]) {
      const crds = tempFolder({ 'crd.yaml': yaml(twoVersionCrd(group, properties)) });
      await (await asOnSandbox({ crds })).launch();
      const spec = await live();
      expect('added' in spec.versions[0].schema.openAPIV3Schema.properties).to.equal(properties === ADDED);
      expect(spec.conversion).to.eql(conversion);
    }
  });

  it('is taken from the patch beside the bases, for an operator that serves webhooks on the sandbox', async () => {
    const root = tempFolder(scaffold(group));
    const options = { crds: `${root}/config/crd/bases`, webhooks: `${root}/config/webhook`, webhookPort: 1 };
    await (await asOnSandbox(options)).launch();
    const first = (await live()).conversion.webhook.clientConfig;
    expect(first.url).to.equal('https://127.0.0.1:1/convert');
    // As when a sandbox is kept: the next run has another authority.
    await (await asOnSandbox(options)).launch();
    expect((await live()).conversion.webhook.clientConfig.caBundle).not.to.equal(first.caBundle);
  });

  it("goes to an IDE's operator without --webhooks, and gets a warning where nothing can serve it", async () => {
    const conversion = conversionTo(service('/convert'));
    const crds = tempFolder({ 'crd.yaml': yaml(twoVersionCrd(group, {}, { conversion })) });
    const alone = await asOnSandbox({ crds });
    await alone.launch();
    expect(alone.warnings.join()).to.match(/only the storage version.*--webhooks/);
    const forIde = await asOnSandbox({ crds, writeEnv: 'ide.env', webhookPort: 1 });
    expect((await forIde.launch()).overrides).to.have.property('TMPDIR');
    expect((await live()).conversion.webhook.clientConfig.url).to.equal('https://127.0.0.1:1/convert');
    expect(forIde.warnings).to.eql([]);
  });

  it('is never left out in silence', async () => {
    const crds = `${tempFolder(scaffold(group))}/config/crd/bases`;
    expect((await runScript('true', { crds })).warnings.join()).to.match(
      /not converted.*patches\/webhook\.yaml/,
    );
    const { launch, warnings } = await asOnSandbox({ crds });
    await launch();
    expect(warnings.join()).to.match(
      /without the conversion webhook in .*patches\/webhook\.yaml.*--webhooks/,
    );
  });
});
