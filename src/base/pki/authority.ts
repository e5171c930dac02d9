// Slow to import: load it with `await import()` on paths that can do without.
// oxlint-disable-next-line import/no-unassigned-import -- @peculiar/x509 requires this polyfill
import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const HOUR_MS = 3_600_000;
const YEAR_MS = 365 * 24 * HOUR_MS;

/** Both in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface CertificateAuthority {
  /** In PEM. The authority's key never leaves memory. */
  readonly cert: string;
  issueServer(hosts: readonly string[]): Promise<KeyPair>;
  issueClient(user: string, groups?: readonly string[]): Promise<KeyPair>;
}

const generateKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);

// Backdated, so that a clock that is set back a little does not invalidate it.
const validity = () => ({
  notBefore: new Date(Date.now() - HOUR_MS),
  notAfter: new Date(Date.now() + YEAR_MS),
});

/** The extensions are the set that Go, Node and Python's strict mode all accept. */
export async function createAuthority(name: string): Promise<CertificateAuthority> {
  const keys = await generateKeys();
  const authority = await x509.X509CertificateGenerator.createSelfSigned({
    name: [{ CN: [name] }],
    keys,
    signingAlgorithm: ALGORITHM,
    ...validity(),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });

  async function issue(subject: x509.JsonName, extensions: x509.Extension[]): Promise<KeyPair> {
    const leafKeys = await generateKeys();
    const leaf = await x509.X509CertificateGenerator.create({
      subject,
      issuer: authority.subjectName,
      publicKey: leafKeys.publicKey,
      signingKey: keys.privateKey,
      signingAlgorithm: ALGORITHM,
      ...validity(),
      extensions: [
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey),
        ...extensions,
      ],
    });
    const key = KeyObject.from(leafKeys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
    return { cert: `${leaf.toString('pem')}\n`, key };
  }

  return {
    cert: `${authority.toString('pem')}\n`,
    issueServer: (hosts) =>
      issue(
        [{ CN: [`${name} server`] }],
        [
          new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
          new x509.SubjectAlternativeNameExtension(
            hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })),
          ),
        ],
      ),
    issueClient: (user, groups = []) =>
      issue(
        [...groups.map((group) => ({ O: [group] })), { CN: [user] }],
        [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])],
      ),
  };
}

/** The files of a Secret for a server on this machine, by name. */
export async function localServingFiles(name: string, otherHosts: readonly string[] = []) {
  const authority = await createAuthority(name);
  const { cert, key } = await authority.issueServer(['127.0.0.1', '::1', 'localhost', ...otherHosts]);
  return { 'tls.crt': cert, 'tls.key': key, 'ca.crt': authority.cert };
}
