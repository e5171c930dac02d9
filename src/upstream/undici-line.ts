import Client from 'undici/lib/dispatcher/client.js';
import { MAX_HEAD_BYTES } from '../kube/headers.js';
import { IDLE_MS, type MakeClient } from './line.js';

/** For every call but a plain GET: uploads, early answers and upgrades are the hard parts of HTTP. */
export const undiciClient: MakeClient = (origin, open) =>
  new Client(origin, {
    connect: (_, done) => void open().then((socket) => done(null, socket), done),
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: IDLE_MS,
    keepAliveMaxTimeout: IDLE_MS,
    maxHeaderSize: MAX_HEAD_BYTES,
  });
