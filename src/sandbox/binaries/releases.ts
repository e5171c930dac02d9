import { invalidOption, type KdevproxyError } from '../../base/errors.js';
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

const ON_OFFER = [...new Set([...ON_CONDA, ...Object.keys(ENVTEST_SUMS)])].toSorted((one, other) =>
  isOlder(one, other) ? -1 : 1,
);

function unknownRelease(text: string): KdevproxyError {
  const minors = [...new Set(ON_OFFER.map(minorOf))];
  return invalidOption(
    `Kubernetes ${JSON.stringify(text)} is not on offer`,
    `Give --kubernetes-version one of ${minors.join(', ')}, or in full one of ${ON_OFFER.join(', ')}.`,
  );
}

/** A minor or a full version, without the `v`. One that we cannot install may still be on this machine. */
export function parseRelease(text: string): string {
  const release = /^v?(\d+\.\d+(\.\d+)?)$/i.exec(text.trim())?.[1];
  if (!release) throw unknownRelease(text);
  return release;
}

export function checkOnOffer(release: string): void {
  if (!ON_OFFER.some((version) => isRelease(version, release))) throw unknownRelease(release);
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
