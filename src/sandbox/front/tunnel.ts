import type { ClientRequest } from 'node:http';
import { Agent, request, type RequestOptions } from 'node:https';
import { OpenSockets } from '../../base/loopback.js';

/** The connections to one API server. They go down together, as those through a Rancher agent do. */
export class Tunnel {
  // The time-out drops only unused connections, before the API server does so after 90 s.
  readonly #agent = new Agent({ keepAlive: true, timeout: 60_000 });
  readonly #sockets = new OpenSockets();

  request(url: string, options: RequestOptions): ClientRequest {
    return request(url, { ...options, agent: this.#agent }).on('socket', (socket) =>
      this.#sockets.add(socket),
    );
  }

  cut(): void {
    this.#agent.destroy();
    this.#sockets.cut();
  }
}
