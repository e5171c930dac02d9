import type { TLSSocket } from 'node:tls';
import { type Address, formatAddress } from '../../base/address.js';
import { codeOf, KdevproxyError } from '../../base/errors.js';
import { type Role, unreachable } from './dial.js';

/** Says why a certificate was not accepted, who issued it, and what would fix it. */
export function untrusted(socket: TLSSocket, address: Address, role: Role, name: string): KdevproxyError {
  // Node does not document the type: its typings say an error, and its releases give that error's code.
  const code = codeOf(socket.authorizationError) ?? String(socket.authorizationError);
  const peer = socket.getPeerX509Certificate();
  const issuer = peer?.issuer?.split('\n').join(', ') ?? 'nobody by name';
  const subject = `the certificate of ${role.name} at ${formatAddress(address)}, issued by "${issuer}",`;
  const error = (problem: string, hint: string) =>
    new KdevproxyError('UNTRUSTED', `${subject} ${problem}`, { hint });

  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    const names = peer?.subjectAltName?.replace(/(DNS|IP Address):/g, '') ?? 'no host name';
    return error(
      `is for ${names}, not for ${name}`,
      "Use one of those names in the URL, or for the cluster's own certificate pass one as --tls-server-name.",
    );
  }
  if (code === 'CERT_HAS_EXPIRED' || code === 'CERT_NOT_YET_VALID') {
    return error(
      `or one above it, ${code === 'CERT_HAS_EXPIRED' ? 'has expired' : 'is not valid yet'} (it runs from ${peer?.validFrom} to ${peer?.validTo})`,
      "Check this machine's clock. If that is right, the certificate has to be renewed.",
    );
  }
  return error(
    `is not trusted (${code.toLowerCase().replaceAll('_', ' ')})`,
    "If your network inspects TLS, or you know that issuer, pass its certificate with --extra-ca FILE. If the cluster's CA has changed, download the kubeconfig again.",
  );
}

export function handshakeFailure(address: Address, role: Role, cause: unknown): KdevproxyError {
  const code = codeOf(cause) ?? '';
  if (!/^ERR_(SSL|OSSL)_/.test(code)) return unreachable(address, role, cause);
  const peer = `${role.name} at ${formatAddress(address)}`;
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(code)) {
    return new KdevproxyError('UNREACHABLE', `${peer} does not speak TLS`, {
      hint: 'Check the port, and whether its URL should start with http:// instead.',
      cause,
    });
  }
  const reason = code
    .replace(/^ERR_O?SSL_/, '')
    .toLowerCase()
    .replaceAll('_', ' ');
  return new KdevproxyError('UNREACHABLE', `the TLS handshake with ${peer} failed: ${reason}`, {
    hint: 'Check the client certificate, if it asks for one, and the name given as --tls-server-name.',
    cause,
  });
}
