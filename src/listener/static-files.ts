import type { IncomingMessage, ServerResponse } from 'node:http';
import send from 'send';
import { splitTarget } from '../kube/request-target.js';
import { statusResponse } from '../kube/status.js';
import { asFolderPath } from './filter.js';
import { respond } from './respond.js';

/** Answers a request and returns true, or returns false for one that is not for it. */
export type StaticFiles = (incoming: IncomingMessage, outgoing: ServerResponse) => boolean;

/** `--www`. Where both prefixes match, the longer one wins, as with kubectl. */
export function staticFiles(root: string, wwwPrefix = '/static/', apiPrefix = '/'): StaticFiles {
  const folder = asFolderPath(wwwPrefix);
  const apiFolder = asFolderPath(apiPrefix);

  return (incoming, outgoing) => {
    const { path } = splitTarget(incoming.url ?? '');
    const isUnder = (prefix: string) => `${path}/`.startsWith(prefix);
    if (!isUnder(folder) || (isUnder(apiFolder) && apiFolder.length >= folder.length)) return false;

    const missing = () =>
      respond(outgoing, statusResponse(404, 'there is no such file in the --www folder. Check the path.'));
    send(incoming, path.slice(folder.length - 1), { root })
      .on('directory', () => outgoing.writeHead(301, { Location: `${path.replace(/^[/\\]+/, '/')}/` }).end())
      .on('error', () => (outgoing.headersSent ? outgoing.destroy() : missing()))
      .pipe(outgoing);
    return true;
  };
}
