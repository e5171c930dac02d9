// A program that answers the connections which wait at a blocked server. It has the server's socket as descriptor 3.
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { createServer as createListener } from 'node:net';
import { json } from 'node:stream/consumers';
import * as v from 'valibot';
import { isRunning } from '../processes/programs.js';

const ACCEPT_MS = 10;
const LOOK_EVERY_MS = 20;
const CAUSE =
  'kdevproxy cannot answer, because execSync, execFileSync or spawnSync is blocking the thread that it runs on. ' +
  'Start this program with await, such as by promisify(execFile).';

/** `child` is the process that the blocked thread waits for. */
const Order = v.object({
  child: v.number(),
  tls: v.optional(v.object({ cert: v.string(), key: v.string() })),
});
const { child, tls } = v.parse(Order, await json(process.stdin));

// kubectl shows the body of a 500 if it is text.
const refuse: RequestListener = (_, response) =>
  response.writeHead(500, { 'Content-Type': 'text/plain' }).end(CAUSE);
const http = tls ? createTlsServer(tls, refuse) : createServer(refuse);
const listener = createListener((socket) => http.emit('connection', socket));
// Only for a moment: once the child has ended, every new connection is the real server's again.
listener.listen({ fd: 3 }, () => setTimeout(() => listener.close(), ACCEPT_MS));
setInterval(() => isRunning(child) || process.exit(), LOOK_EVERY_MS);
