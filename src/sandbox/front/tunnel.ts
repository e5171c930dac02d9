import type { ClientRequest } from 'node:http';
import { Agent, request, type RequestOptions } from 'node:https';
import { OpenSockets } from '../../base/loopback.js';

/** The connections to one API server. They go down together, as those through a Rancher agent do. */
export class Tunnel {
  // The time-out drops only unused connections, before the API server does so after 90 s.
  readonly #agent = new Agent({ keepAlive: true, timeout: 60_000 });
  readonly #sockets = new OpenSockets();

  request(url: string, options: RequestOptions): ClientRequest {
    // As in Go. Otherwise a port-forward's second small write waits 40 ms for the first one's acknowledgement.
    return request(url, { ...options, agent: this.#agent }).on('socket', (socket) =>
      this.#sockets.add(socket.setNoDelay()),
    );
  }

  cut(): void {
    this.#agent.destroy();
    this.#sockets.cut();
  }
}
