import { once } from 'node:events';
import { get as getHttp, type IncomingMessage } from 'node:http';
import { get as getHttps } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from '../../../base/errors.js';
import { ignore } from '../../../base/ignore.js';
import type { Probe } from '../pod.js';
import { dial } from './ports.js';

const FIRST_PAUSE_MS = 25;
const MAX_EAGER_PAUSE_MS = 500;
const PATIENCE_MS = 10_000;

export interface Probed {
  /** Throws for a port that leads nowhere. */
  localPort(port: number | string): number;
  /** Rejects unless the command succeeds. */
  exec(command: readonly string[], signal: AbortSignal): Promise<void>;
  setReady(ready: boolean): void;
  /** Called once, if the probe has not passed for a long time. */
  onStuck(reason: string): void;
}

export const portOf = ({ httpGet, tcpSocket, grpc }: Probe): number | string | undefined =>
  (httpGet ?? tcpSocket ?? grpc)?.port;

/** A probe's `host` is passed over: a Pod must not make us call another machine. */
async function check(probe: Probe, probed: Probed, signal: AbortSignal): Promise<void> {
  const { exec, httpGet } = probe;
  if (exec) return probed.exec(exec.command ?? [], signal);
  const port = probed.localPort(portOf(probe) ?? '');
  if (!httpGet) return void (await dial(port)).destroy();
  const { path = '/', scheme, httpHeaders = [] } = httpGet;
  const call = (scheme === 'HTTPS' ? getHttps : getHttp)({
    host: '127.0.0.1',
    port,
    path: path.replace(/^\/?/, '/'),
    headers: {
      'User-Agent': 'kube-probe',
      ...Object.fromEntries(httpHeaders.map(({ name, value }) => [name, value])),
    },
    // Neither does a kubelet check a Pod's certificate.
    rejectUnauthorized: false,
    agent: false,
    signal,
  });
  call.on('error', ignore);
  let status = 0;
  await once(
    call.on('response', (answer: IncomingMessage) => (status = answer.destroy().statusCode!)),
    'response',
  );
  if (status < 200 || status >= 400) throw new Error(`GET ${path} gave status ${status}`);
}

/** Probes until `signal` aborts. Nobody should wait for a delay or a period, so until the first pass it is eager. */
export async function keepProbing(probe: Probe, probed: Probed, signal: AbortSignal): Promise<void> {
  let patientUntil = Date.now() + PATIENCE_MS;
  let [isReady, wasReady, toTheContrary] = [false, false, 0];
  for (let tries = 0; !signal.aborted; tries++) {
    const failure = await check(probe, probed, AbortSignal.timeout(probe.timeoutSeconds * 1000)).catch(
      explain,
    );
    if (signal.aborted) return;
    toTheContrary = (failure === undefined) === isReady ? 0 : toTheContrary + 1;
    if (toTheContrary >= (isReady ? probe.failureThreshold : probe.successThreshold)) {
      [isReady, wasReady, toTheContrary] = [!isReady, true, 0];
      probed.setReady(isReady);
    }
    if (failure && !wasReady && Date.now() > patientUntil) {
      probed.onStuck(failure);
      patientUntil = Infinity;
    }
    const pauseMs = wasReady
      ? probe.periodSeconds * 1000
      : Math.min(FIRST_PAUSE_MS * 2 ** tries, MAX_EAGER_PAUSE_MS);
    await sleep(pauseMs, undefined, { signal }).catch(ignore);
  }
}
