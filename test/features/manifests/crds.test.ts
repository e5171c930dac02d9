import { join } from 'node:path';
import { expect } from 'chai';
import { explain } from '../../../src/base/errors.js';
import { readManifests } from '../../../src/base/files/manifests.js';
import { crdsAmong } from '../../../src/features/manifests/crd-files.js';
import { newGroup, runScript, widgetCrd } from '../../runner/support.js';
import { afterTest, tempFolder } from '../../support/cleanup.js';
import { CRDS } from '../../support/operator.js';
import { direct } from '../../support/sandbox.js';
import { asOnSandbox } from './support.js';

const OLD = { old: { type: 'string' } };
const NEW = { ...OLD, added: { type: 'string' } };

const readCrds = async (paths: string[]) => crdsAmong(await readManifests(paths));
const fileOf = (...documents: unknown[]) =>
  join(
    tempFolder({ 'my crds.yaml': documents.map((each) => JSON.stringify(each)).join('\n---\n') }),
    'my crds.yaml',
  );

describe('--crds', () => {
  const east = () => direct('c-m-east');
  let group: string;
  let path: string;
  const fields = async () =>
    Object.keys((await east().get(path)).body.spec.versions[0].schema.openAPIV3Schema.properties).toSorted();
  const apply = (properties: object, options = {}) =>
    runScript('true', { crds: fileOf(widgetCrd(group, properties)), ...options });

  beforeEach(() => {
    group = newGroup();
    path = `${CRDS}/widgets.${group}`;
    afterTest(() => Promise.all([east().delete(path), direct('c-m-west').delete(path)]));
  });

  it('creates them in every chosen cluster and no other, and updates its own in a later run', async () => {
    await apply(OLD, { contexts: ['c-m-east', 'c-m-west'] });
    const lists = await Promise.all(
      ['c-m-east', 'c-m-west', 'local'].map((each) => direct(each).get(`/apis/${group}/v1/widgets`)),
    );
    expect(lists.map(({ status }) => status)).to.eql([200, 200, 404]);
    expect((await apply(NEW)).warnings).to.eql([]);
    expect(await fields()).to.eql(['added', 'old']);
  });

  it("reports another's that differs, and replaces it only when told to, without adopting it", async () => {
    await east().create(CRDS, widgetCrd(group, NEW));
    expect((await apply(OLD)).warnings.join()).to.match(/differs from .*my crds\.yaml.*--overwrite-crds/);
    expect(await fields()).to.eql(['added', 'old']);
    await apply(OLD, { overwriteCrds: true });
    await apply(NEW);
    expect(await fields()).to.eql(['old']);
  });

  it('leaves its own alone once someone else has changed it', async () => {
    await apply(OLD);
    await east().patch(path, { spec: widgetCrd(group, NEW).spec });
    expect((await apply(OLD)).warnings.join()).to.include('test-client has changed it');
    expect(await fields()).to.eql(['added', 'old']);
  });

  it("does not take the server's defaults for a difference, nor miss a changed default", async () => {
    const flag = { type: 'boolean', default: false, nullable: false, description: '' };
    const properties = { flag, default: { type: 'object', required: [], properties: {} } };
    const crd = widgetCrd(group, properties, { preserveUnknownFields: false });
    expect((await east().create(CRDS, crd)).status).to.equal(201);
    expect((await runScript('true', { crds: fileOf(crd) })).warnings).to.eql([]);
    expect((await apply({ ...properties, flag: { type: 'boolean' } })).warnings).to.have.length(1);
  });

  it('writes nothing with installCrds: sandbox, and names what is missing or differs', async () => {
    const options = { installCrds: 'sandbox', overwriteCrds: true, webhooks: 'not there' };
    const { status, warnings } = await apply(OLD, options);
    expect([status, (await east().get(path)).status]).to.eql([0, 404]);
    expect(warnings.join())
      .to.include(`missing: widgets.${group}`)
      .and.include('--install-crds always')
      .and.not.include('not registered');
    await apply(OLD, { installCrds: 'always' });
    expect((await apply(NEW, options)).warnings.join()).to.include(`different: widgets.${group}`);
    expect(await fields()).to.eql(['old']);
  });

  for (const [flag, guard] of Object.entries({
    '--read-only': { readOnly: true },
    '--dry-run': { dryRun: true },
    '--write-namespace': { writeNamespace: 'default' },
  })) {
    it(`obeys ${flag}`, async () => {
      const error = await apply(OLD, guard).catch((reason) => reason);
      expect([error.code, (await east().get(path)).status]).to.eql(['GUARD_REFUSED', 404]);
      expect(error.message).to.include(flag);
      await apply(OLD);
      expect((await apply(NEW, guard)).warnings.join()).to.include(flag);
      expect(await fields()).to.eql(['old']);
    });
  }

  it("names the file and gives the server's reason for one that it refuses", async () => {
    const error = await apply({ bad: { type: 'text' } }).catch((reason) => reason);
    expect(error.code).to.equal('INVALID_FILE');
    expect(error.message).to.match(/my crds\.yaml.*Unsupported value: "text"/);
  });

  it("names Rancher's limit for one over 1 MiB, and not the user's rights, and installs it on the user's own sandbox", async () => {
    const error = await apply({ big: { type: 'string', description: 'x'.repeat(2 ** 20) } }).catch(
      (reason) => reason,
    );
    expect(explain(error)).to.include('1 MiB').and.not.include('rights');
    const crds = fileOf(widgetCrd(group, { big: { type: 'string', description: 'x'.repeat(2 ** 20) } }));
    await (await asOnSandbox({ crds })).launch();
    expect(await fields()).to.eql(['big']);
  });

  it('passes over empty documents, other kinds and patches, but not two definitions of one name', async () => {
    const crd = widgetCrd(group);
    const patch = { ...crd, spec: { conversion: { strategy: 'Webhook' } } };
    expect(await readCrds([fileOf(null, patch, crd, { kind: 'Kustomization' }, crd)])).to.have.length(1);
    const failures = [fileOf(crd, widgetCrd(group, OLD)), fileOf(patch)].map((file) =>
      readCrds([file]).catch((error) => error.message),
    );
    expect(await failures[0]).to.include('is defined differently');
    expect(await failures[1]).to.include('spec.group is missing');
  });
});
