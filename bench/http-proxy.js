// The usual way to write a proxy in Node, as a baseline.
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import httpProxy from 'http-proxy';

const [port, target, caFile, token] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true, ca: readFileSync(caFile) });
httpProxy
  .createProxyServer({ target, agent, changeOrigin: true, headers: { authorization: `Bearer ${token}` } })
  .on('error', (_error, _request, response) => response.destroy())
  .listen(Number(port), '127.0.0.1');
