import { invalidOption, type KdevproxyError } from '../../base/errors.js';
import { findProgram } from '../../base/processes/programs.js';
import { ENVTEST_SUMS } from './envtest-sums.js';
import { isOlder, isRelease, minorOf } from './version.js';

export const DEFAULT_RELEASE = '1.34';

const ARCHIVES = 'https://github.com/kubernetes-sigs/controller-tools/releases/download';

/** Versions of conda-forge's `kubernetes-server`, the newest first. */
const ON_CONDA = ['1.34.3', '1.34.0', '1.33.4', '1.33.2', '1.32.3', '1.32.2', '1.31.4', '1.30.3', '1.29.4'];

const GO_NAMES: Readonly<Record<string, string>> = { x64: 'amd64', ppc64: 'ppc64le' };
export const GO_ARCHITECTURE = GO_NAMES[process.arch] ?? process.arch;
const THIS_SYSTEM = `${process.platform}-${GO_ARCHITECTURE}`;

export interface Archive {
  readonly url: string;
  /** In hexadecimal. */
  readonly sha512: string;
}

export const findMicromamba = (env: NodeJS.ProcessEnv): string | undefined =>
  findProgram('micromamba', env) ?? env.MAMBA_EXE;

/** conda-forge builds no Kubernetes servers for Intel Macs. */
export const condaServes = (system = THIS_SYSTEM): boolean => system !== 'darwin-amd64';

/** The full versions that this machine can install, the oldest first. */
export function releasesOnOffer(hasMicromamba: boolean, system = THIS_SYSTEM): string[] {
  const archived = Object.keys(ENVTEST_SUMS).filter((version) => envtestArchive(version, system));
  const all = new Set([...archived, ...(hasMicromamba && condaServes(system) ? ON_CONDA : [])]);
  return [...all].toSorted((one, other) => (isOlder(one, other) ? -1 : 1));
}

function unknownRelease(text: string, hasMicromamba: boolean): KdevproxyError {
  const offer = releasesOnOffer(hasMicromamba);
  const minors = [...new Set(offer.map(minorOf))];
  const remedies = [
    offer.length > 0 &&
      `Give --kubernetes-version one of ${minors.join(', ')}, or in full one of ${offer.join(', ')}.`,
    isOnConda(text) && condaServes() && `For ${text}, install micromamba first.`,
    'For any other, set KUBEBUILDER_ASSETS to a folder with its etcd and kube-apiserver.',
  ];
  return invalidOption(
    `Kubernetes ${JSON.stringify(text)} is not on offer on this machine`,
    remedies.filter(Boolean).join(' '),
  );
}

/** A minor or a full version, without the `v`. One that we cannot install may still be on this machine. */
export function parseRelease(text: string): string {
  const release = /^v?(\d+\.\d+(\.\d+)?)$/i.exec(text.trim())?.[1];
  if (!release) throw unknownRelease(text, !!findMicromamba(process.env));
  return release;
}

export function checkOnOffer(release: string, env: NodeJS.ProcessEnv): void {
  const hasMicromamba = !!findMicromamba(env);
  if (!releasesOnOffer(hasMicromamba).some((version) => isRelease(version, release)))
    throw unknownRelease(release, hasMicromamba);
}

export const isOnConda = (release: string): boolean =>
  ON_CONDA.some((version) => isRelease(version, release));

export const condaVersion = (release: string): string =>
  ON_CONDA.find((version) => isRelease(version, release)) ?? release;

/** The official archive of etcd and kube-apiserver, if there is one. */
export function envtestArchive(release: string, system = THIS_SYSTEM): Archive | undefined {
  const version = Object.keys(ENVTEST_SUMS).find((each) => isRelease(each, release));
  const sha512 = version && ENVTEST_SUMS[version]?.[system];
  if (!sha512) return undefined;
  return { url: `${ARCHIVES}/envtest-v${version}/envtest-v${version}-${system}.tar.gz`, sha512 };
}

/** Kubernetes publishes its server programs for Linux only. */
export function serverProgramUrl(version: string, name: string): string | undefined {
  if (process.platform !== 'linux') return undefined;
  return `https://dl.k8s.io/release/v${version}/bin/linux/${GO_ARCHITECTURE}/${name}`;
}
