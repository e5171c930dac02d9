import type { ApiRequest, ApiResponse } from '../../kube/handler.js';

/** One connection to the server, in either version of HTTP. */
export interface Connection {
  /** False once it is closed or retired. */
  readonly isOpen: boolean;
  /** `request.target` has the prefix by now. */
  send(request: ApiRequest): Promise<ApiResponse>;
  /** Closes it when the calls that are under way have ended. */
  retire(): void;
}

export const isPlainRead = ({ method, body, upgrade }: ApiRequest): boolean =>
  (method === 'GET' || method === 'HEAD') && !body && !upgrade;

/** The connection ended before an answer began. The server may have acted on the call. */
export class ConnectionLost extends Error {}

/** The server has stated that it did not take the call. */
export class CallNotTaken extends Error {}
