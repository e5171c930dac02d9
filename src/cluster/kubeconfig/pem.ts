import { createPrivateKey, X509Certificate } from 'node:crypto';
import { attempt } from '../../base/attempt.js';
import { KdevproxyError } from '../../base/errors.js';
import { MIB, readTextFile } from '../../base/files/text.js';
import { Secret } from '../../base/secret.js';
import type { PemSource } from './remote.js';

const BLOCK = /-----BEGIN ([A-Z0-9 ]+)-----[^-]*-----END \1-----/g;

/** The blocks of a kind, without the indentation and line ends that editors and copying leave. */
export function pemBlocks(text: string, kind: 'CERTIFICATE' | 'PRIVATE KEY'): string[] {
  return [...text.matchAll(BLOCK)]
    .filter(([, label]) => label?.endsWith(kind))
    .map(
      ([block]) =>
        `${block
          .split(/[\r\n]/)
          .map((line) => line.trim())
          .filter(Boolean)
          .join('\n')}\n`,
    );
}

export async function readPem(source: PemSource, noun: string): Promise<string> {
  if ('data' in source) return source.data.reveal();
  return readTextFile(source.file, { noun, code: 'INVALID_FILE', maxBytes: 4 * MIB });
}

export function describePem(source: PemSource, noun: string): string {
  return 'file' in source ? `the ${noun} ${source.file}` : source.place;
}

/** Every certificate of a bundle. As in Go, a damaged one is skipped as long as another is left. */
export async function readAuthorities(source: PemSource): Promise<string[]> {
  const blocks = pemBlocks(await readPem(source, 'CA file'), 'CERTIFICATE');
  const certificates = blocks.filter((block) => attempt(() => new X509Certificate(block)));
  if (certificates.length > 0) return certificates;
  throw new KdevproxyError('INVALID_FILE', `${describePem(source, 'CA file')} holds no PEM certificate`, {
    hint: 'It needs a whole "BEGIN CERTIFICATE" block. `openssl x509 -inform der -in FILE` converts a binary one.',
  });
}

export interface ClientCertificate {
  readonly cert: string;
  readonly key: Secret;
  readonly expiresAt: number;
}

/** The certificate chain and its key, or what is wrong with them. */
export function checkKeyPair(certText: string, keyText: string): ClientCertificate | string {
  const cert = pemBlocks(certText, 'CERTIFICATE').join('');
  const [key = ''] = pemBlocks(keyText, 'PRIVATE KEY');
  const leaf = attempt(() => new X509Certificate(cert));
  // With no passphrase at all, OpenSSL would ask for one on the terminal.
  const privateKey = attempt(() => createPrivateKey({ key, passphrase: '' }));
  if (!leaf) return 'the certificate is not PEM';
  if (!privateKey) return keyText.includes('ENCRYPTED') ? 'the key has a passphrase' : 'the key is not PEM';
  if (!leaf.checkPrivateKey(privateKey)) return 'the key does not belong to the certificate';
  return { cert, key: new Secret(key), expiresAt: Date.parse(leaf.validTo) };
}
