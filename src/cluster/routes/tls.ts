import { X509Certificate } from 'node:crypto';
import { isIP, type Socket } from 'node:net';
import {
  checkServerIdentity,
  connect,
  createSecureContext,
  type PeerCertificate,
  type SecureContext,
  type SecureContextOptions,
  type TLSSocket,
} from 'node:tls';
import type { Address } from '../../base/address.js';
import { CIPHERS } from '../../base/pki/ciphers.js';
import type { ClientCertificate } from '../kubeconfig/pem.js';
import { type Attempt, type Role, whenConnected } from './dial.js';
import { systemRoots } from './system-roots.js';
import { handshakeFailure, untrusted } from './tls-errors.js';

export interface TlsClientSettings {
  /** The system's authorities apply without these. */
  readonly authorities?: readonly string[] | undefined;
  readonly extraAuthorities: readonly string[];
  readonly serverName?: string | undefined;
  readonly insecure?: boolean | undefined;
  readonly certificate?: ClientCertificate | undefined;
}

/** Some releases of Node compare an IPv6 address as if it were a name, so OpenSSL checks addresses. */
function checkName(name: string, peer: PeerCertificate): Error | undefined {
  return isIP(name) && new X509Certificate(peer.raw).checkIP(name)
    ? undefined
    : checkServerIdentity(name, peer);
}

/** TLS to one server with one identity. A resumed session keeps its identity, so a new one needs a new client. */
export class TlsClient {
  readonly #settings: TlsClientSettings;
  #context: SecureContext | undefined;
  #session: Buffer | undefined;

  constructor(settings: TlsClientSettings) {
    this.#settings = settings;
  }

  async secure(
    plain: Socket,
    address: Address,
    role: Role,
    attempt: Attempt,
    offerHttp2 = false,
  ): Promise<TLSSocket> {
    const { serverName: name = address.host, insecure } = this.#settings;
    let socket: TLSSocket;
    try {
      socket = this.#start(plain, name, offerHttp2);
      await attempt.step(socket, whenConnected(socket, 'secureConnect'));
    } catch (cause) {
      this.#session = undefined;
      plain.destroy();
      throw handshakeFailure(address, role, cause);
    }
    if (socket.authorized || insecure) return socket;
    const error = untrusted(socket, address, role, name);
    socket.destroy();
    throw error;
  }

  #start(plain: Socket, name: string, offerHttp2: boolean): TLSSocket {
    const socket = connect({
      socket: plain,
      secureContext: (this.#context ??= this.#createContext()),
      session: this.#session,
      // An address is not allowed as the name that is sent.
      servername: isIP(name) ? '' : name.replace(/\.$/, ''),
      ALPNProtocols: offerHttp2 ? ['h2', 'http/1.1'] : ['http/1.1'],
      checkServerIdentity: (_, peer) => checkName(name, peer),
      // `secure` refuses instead, before a byte is sent: only an open socket tells who the issuer was.
      rejectUnauthorized: false,
    });
    // A resumed session's name is not checked again, so only a verified one may be kept.
    return socket.on('session', (session) => {
      if (socket.authorized || this.#settings.insecure) this.#session = session;
    });
  }

  #createContext(): SecureContext {
    const { authorities, extraAuthorities, insecure, certificate } = this.#settings;
    const options: SecureContextOptions & { allowPartialTrustChain: boolean } = {
      ca: insecure ? [] : [...(authorities ?? systemRoots()), ...extraAuthorities],
      // As in Go, an intermediate alone is an anchor.
      allowPartialTrustChain: true,
      ciphers: CIPHERS,
      cert: certificate?.cert,
      key: certificate?.key.reveal(),
    };
    return createSecureContext(options);
  }
}
