// Installs the frameworks from their registries, once, into a cache outside the checkout.
// Run by itself, it does the slow part of the kubebuilder and Python tests ahead of time.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const KUBEBUILDER = 'sigs.k8s.io/kubebuilder/v4@v4.16.0';
const DELVE = 'github.com/go-delve/delve/cmd/dlv@v1.26.2';
const OPERATOR_SDK = 'github.com/operator-framework/operator-sdk@v1.42.0';
const GRADLE = 'gradle=9.3.1';
// 35.0 is the last client that ignores NO_PROXY.
const KOPF = ['kopf==1.45.2', 'kubernetes==35.0.0', 'debugpy==1.8.23'];
const ANSIBLE = [
  'ansible==12.*',
  'ansible-runner==2.4.*',
  'ansible-runner-http==1.0.0',
  'requests-unixsocket==0.4.1',
  'kubernetes==35.0.0',
];

export const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'kdevproxy-frameworks');
export const FIXTURES = fileURLToPath(new URL('../../fixtures/frameworks', import.meta.url));

/** Kubernetes compiles in half the time without optimisations and debug information. Delve needs Go's own. */
export const QUICK_GO = {
  GOFLAGS: `${process.env.GOFLAGS ?? ''} '-gcflags=all=-N -l -dwarf=false' -gcflags=std=`,
  GOGC: '400',
};

/** Runs shell lines in a folder of their own, unless that very script has succeeded before. */
async function installed(name: string, ...lines: string[]): Promise<string> {
  const script = lines.join('\n');
  const folder = join(CACHE, `${name}-${createHash('sha256').update(script).digest('hex').slice(0, 8)}`);
  if (existsSync(`${folder}.done`)) return folder;
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  await promisify(execFile)('sh', ['-ec', script], {
    cwd: folder,
    env: { ...process.env, ...QUICK_GO },
    maxBuffer: 2 ** 26,
  });
  writeFileSync(`${folder}.done`, '');
  return folder;
}

const virtualEnvironment = (name: string, packages: string[]) =>
  installed(name, 'python3 -m venv .', `bin/pip install --quiet --no-compile '${packages.join("' '")}'`);

export const kopfEnvironment = () => virtualEnvironment('kopf', KOPF);
export const ansibleEnvironment = () => virtualEnvironment('ansible', ANSIBLE);
export const delveFolder = () => installed('delve', `GOBIN=$PWD go install ${DELVE}`);

/** Without its own JDK, so that it builds with the one that runs the operator. */
export async function gradleFolder(): Promise<string> {
  const create = `micromamba create -y -q -p "$PWD/conda" --override-channels -c conda-forge --no-deps ${GRADLE}`;
  return join(await installed('gradle', create), 'conda/bin');
}

/** Holds helm-operator and ansible-operator. As parts of one module, they share their compiled libraries. */
export const runnersFolder = () =>
  installed(
    'runners',
    'go mod init runners',
    `go get ${OPERATOR_SDK}`,
    'go build -mod=mod -o . github.com/operator-framework/operator-sdk/cmd/helm-operator github.com/operator-framework/ansible-operator-plugins/cmd/ansible-operator',
  );

/** A Widget in two versions, with defaulting, validating and conversion webhooks. */
export async function kubebuilderScaffold(): Promise<string> {
  const widget = (version: string) => `--group demo --version ${version} --kind Widget --make=false`;
  const folder = await installed(
    'kubebuilder',
    `GOBIN=$PWD go install ${KUBEBUILDER}`,
    'mkdir widgets && cd widgets',
    '../kubebuilder init --domain example.com --repo example.com/widgets',
    `../kubebuilder create api ${widget('v1')} --resource --controller`,
    `../kubebuilder create api ${widget('v2')} --resource --controller=false`,
    `../kubebuilder create webhook ${widget('v1')} --defaulting --programmatic-validation --conversion --spoke v2`,
    'make generate manifests',
    'go build ./...',
  );
  return join(folder, 'widgets');
}

/** Replaces the first match, and fails if there is none. */
export function edit(file: string, from: string | RegExp, to: string): void {
  const before = readFileSync(file, 'utf8');
  const after = before.replace(from, to);
  if (after === before) throw new Error(`${file} has no ${from}`);
  writeFileSync(file, after);
}

/** Copies the scaffold, and fills in what it leaves to its user. */
export async function writeKubebuilderProject(folder: string): Promise<void> {
  cpSync(await kubebuilderScaffold(), folder, { recursive: true });
  // The Makefile would install its generator again if this link led out of the project.
  const generator = join(folder, 'bin/controller-gen');
  const target = join(folder, 'bin', basename(readlinkSync(generator)));
  rmSync(generator);
  symlinkSync(target, generator);

  cpSync(join(FIXTURES, 'kubebuilder'), join(folder, 'internal/controller'), { recursive: true });
  const webhooks = join(folder, 'internal/webhook/v1/widget_webhook.go');
  edit(webhooks, '"context"', '"context"\n\t"errors"');
  edit(
    webhooks,
    /\/\/ TODO.* defaulting logic\./,
    'if obj.Spec.Foo == nil {\n\t\tobj.Spec.Foo = new("defaulted")\n\t}',
  );
  edit(
    webhooks,
    /\/\/ TODO.* object creation\./,
    'if obj.Name == "refused" {\n\t\treturn nil, errors.New("that name is taken")\n\t}',
  );
  edit(
    join(folder, 'api/v2/widget_conversion.go'),
    /\/\/ TODO.* from v1 to v2/,
    'dst.Spec.Foo = new("converted")',
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  await Promise.all([kubebuilderScaffold().then(delveFolder), kopfEnvironment()]);
