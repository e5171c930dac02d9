import { createServer } from 'node:net';
import { codeOf, explain, KdevproxyError } from '../../base/errors.js';
import { printable } from '../../base/logger.js';
import { listen } from '../../http/listener/listen.js';
import type { Run } from '../feature.js';
import { type Admit, onceAdmitted } from './admit.js';
import type { Dialer } from './dialer.js';
import { Links } from './links.js';
import type { Forward } from './options.js';

/** The Service need not be there yet: the operator may be the one to make it. */
export async function openForward(
  { local, service, port }: Forward,
  dialer: Dialer,
  admit: Admit,
  { logger, cleanup, isSandbox }: Run,
): Promise<void> {
  const what = `${service.namespace}/${service.name}:${port}`;
  const links = new Links();
  const server = createServer({ allowHalfOpen: true }, (caller) =>
    links.add(
      caller,
      onceAdmitted(admit, caller, () => dialer.connect(service, port)),
    ),
  );
  const listening = await listen(server, { host: '127.0.0.1', port: local }, logger).catch(
    ({ message, cause }: Error) => {
      const free = codeOf(cause) === 'EACCES' ? 8000 + local : 0;
      const hint = `Choose another local port, as in --forward ${free}:${what}${free ? '' : ' for a free one'}.`;
      throw new KdevproxyError('LISTEN_FAILED', message, { hint, cause });
    },
  );
  cleanup.use(listening);
  cleanup.use(links);
  logger.info(`forwarding ${listening.address} to ${what}`);
  dialer.prepare(service, port).catch((error: unknown) => {
    if (server.listening)
      logger[isSandbox ? 'debug' : 'warn'](printable(`${what} cannot be reached now: ${explain(error)}`));
  });
}
