// What the relay's script, the laptop and the sandbox's node agree on.
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** On the relay's Pods and on all that was made for it. Its value is the relay's name. */
export const RELAY_LABEL = 'kdevproxy/relay';

/** On the Pod's loopback, so that only port-forward reaches it. */
export const TUNNEL_PORT = 29_701;
/** Says for how many milliseconds no laptop has been heard, and closes. It is also the readiness probe's. */
export const STATUS_PORT = 29_702;

/** The JSON in the variable `KDEVPROXY_RELAY`. */
export interface RelaySettings {
  readonly tunnelPort: number;
  readonly statusPort: number;
  readonly ports: readonly number[];
  /** For each port of webhooks, the folder with its `tls.crt` and `tls.key`. */
  readonly keyFolders: Readonly<Record<number, string>>;
  /** A Service with the same ports, which leads to the deployed Pods. */
  readonly deployed?: { readonly address: string; readonly name: string; readonly namespace: string };
}

interface Whole {
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** In base64. */
  readonly body: string;
}

/** A webhook's call crosses the tunnel as the JSON of a stream to `/call/PORT`. */
export interface Call extends Whole {
  readonly method: string;
  readonly path: string;
}

/** What comes back on that stream, unless the laptop declines. */
export interface Answer extends Whole {
  readonly status: number;
}

/**
 * The tunnel is HTTP/2, with the relay as the client. A connection is a stream to `/connection/PORT`, which the laptop
 * takes with status 200. The stream `/control` carries these, one to a line. An empty one is a heartbeat.
 */
export interface Message {
  /** From the laptop: the operator listens on this port, so connections to the deployed Pods should end. */
  readonly recall?: number;
  /** From the laptop: try this port of the deployed Pods. The relay sends it back, with any `failure`. */
  readonly check?: number;
  readonly failure?: string | undefined;
  /** From the relay: a caller of this port has a client certificate, so its TLS now ends in the operator. */
  readonly hasClientCertificate?: number;
  /** From the relay: the laptop has been silent, so connections may have gone to the deployed Pods. */
  readonly wasAway?: boolean;
  /** From the laptop: no Service leads to the relay any more. */
  readonly isOver?: boolean;
}

/** The compiled script. From the package's root, since the command's bundle lies elsewhere than this module. */
export const relayScriptPath = (): string =>
  join(dirname(createRequire(import.meta.url).resolve('#package.json')), 'dist/pod/relay/script.js');
