import { readFileSync } from 'node:fs';
import tls from 'node:tls';
import { attempt } from '../../base/attempt.js';
import { pathsIn } from '../../base/files/walk.js';
import { pemBlocks } from '../kubeconfig/pem.js';

const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

const certificatesIn = (file: string) =>
  pemBlocks(attempt(() => readFileSync(file, 'latin1')) ?? '', 'CERTIFICATE');

/** Node reads the macOS keychain from 22.15 on. */
function keychain(): string[] {
  const read: unknown = Reflect.get(tls, 'getCACertificates');
  if (process.platform !== 'darwin' || typeof read !== 'function') return [];
  const found: unknown = Reflect.apply(read, tls, ['system']);
  return Array.isArray(found) ? found.map(String) : [];
}

/**
 * What kubectl trusts when a kubeconfig names no authority. Node's built-in list lacks those that a
 * company installs, so it serves only on a system that has no list.
 */
export function systemRoots(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR = '', NODE_EXTRA_CA_CERTS = '' } = process.env;
  let bundle: readonly string[] = [];
  for (const file of SSL_CERT_FILE ? [SSL_CERT_FILE, ...BUNDLES] : BUNDLES) {
    // SSL_CERT_FILE adds to the system's list, as it does in Go, which also reads /etc/ssl/certs.
    const found = certificatesIn(file);
    bundle = [...bundle, ...found];
    if (found.length > 0 && file !== SSL_CERT_FILE) break;
  }
  const added = [...SSL_CERT_DIR.split(':').flatMap(pathsIn), NODE_EXTRA_CA_CERTS].flatMap(certificatesIn);
  return [...new Set([...(bundle.length > 0 ? bundle : tls.rootCertificates), ...added, ...keychain()])];
}
