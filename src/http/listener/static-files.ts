import { createServer, type IncomingMessage, request as httpRequest, type Server } from 'node:http';
import { duplexPair } from 'node:stream';
import send from 'send';
import { onAbort } from '../../base/abort.js';
import type { ApiRequest, ApiResponse, Layer } from '../../kube/handler.js';
import { endToEndHeaders, MAX_HEAD_BYTES } from '../../kube/headers.js';
import { splitTarget } from '../../kube/request-target.js';
import { statusResponse } from '../../kube/status.js';
import { asFolderPath } from './filter.js';

/** The file is there, but not in the version or range that was asked for. Any other refusal reads as 404. */
const UNMET_CONDITIONS = new Set([412, 416]);

/** `send` needs Node's own request and response, so it is called over a connection in memory. */
function callInMemory(server: Server, { method, headers, signal }: ApiRequest, path: string) {
  const [near, far] = duplexPair();
  server.emit('connection', far);
  far.on('close', () => near.push(null));
  near.on('close', () => far.destroy());
  onAbort(signal, () => near.destroy());
  return new Promise<IncomingMessage>((resolve, reject) =>
    httpRequest(
      { createConnection: () => near, method, path, headers: [...headers, 'Connection', 'close'] },
      resolve,
    )
      .on('error', reject)
      .end(),
  );
}

/** `--www`. Where both prefixes match, the longer one wins, as with kubectl. */
export function staticFiles(root: string, wwwPrefix = '/static/', apiPrefix = '/'): Layer {
  const folder = asFolderPath(wwwPrefix);
  const apiFolder = asFolderPath(apiPrefix);
  const options = { requireHostHeader: false, maxHeaderSize: MAX_HEAD_BYTES };
  const server = createServer(options, (incoming, outgoing) => {
    const path = incoming.url ?? '';
    send(incoming, path.slice(folder.length - 1), { root })
      .on('directory', () => outgoing.writeHead(301, { Location: `${path.replace(/^[/\\]+/, '/')}/` }).end())
      .on('error', ({ status }: { status: number }) => {
        if (outgoing.headersSent) outgoing.destroy();
        else outgoing.writeHead(UNMET_CONDITIONS.has(status) ? status : 404).end();
      })
      .pipe(outgoing);
  });

  async function serve(request: ApiRequest, path: string): Promise<ApiResponse> {
    const answer = await callInMemory(server, request, path);
    const { statusCode: status = 404, rawHeaders } = answer;
    if (status !== 404) return { status, headers: endToEndHeaders(rawHeaders), body: answer };
    answer.destroy();
    return statusResponse(404, 'there is no such file in the --www folder. Check the path.');
  }

  return (next) => (request) => {
    const { path } = splitTarget(request.target);
    const isUnder = (prefix: string) => `${path}/`.startsWith(prefix);
    const isForApi = !isUnder(folder) || (isUnder(apiFolder) && apiFolder.length >= folder.length);
    return isForApi ? next(request) : serve(request, path);
  };
}
