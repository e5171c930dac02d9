import { onAbort } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { ignore } from '../base/ignore.js';
import { mayGoUnawaited } from '../base/waiting.js';
import { PLACE_OPTIONS } from '../features/seat.js';
import type { Host } from '../runner/launcher.js';
import type { ProxyOptions } from './api.js';
import { type Circumstances, occupiedBy, type OpenProxy, type PreparedProxy, prepareProxy } from './open.js';
import { namesIn, without } from './options.js';
import { type Occupant, prepareSeat, type Seat } from './seat.js';

/** A seat that is being opened for a child of ours. */
export interface SeatHost extends Host {
  readonly ready: Promise<OpenProxy>;
  readonly proxy: PreparedProxy;
}

function hostOf(
  proxy: PreparedProxy,
  { run, kubeconfigPath, launches }: Seat,
  ready: Promise<OpenProxy>,
): SeatHost {
  const { logger, events, workspace } = run;
  return { logger, events, workspace, kubeconfigPath, launches, ready: mayGoUnawaited(ready), proxy };
}

/** The signal ends a start, but not what has started: a child that is stopping still needs its proxy. */
function startSignal(signal: AbortSignal | undefined) {
  const starting = new AbortController();
  let isOver = false;
  const giveUp = () => isOver || starting.abort(signal?.reason);
  const unlink = onAbort(signal, giveUp);
  return {
    signal: starting.signal,
    /** Until `opening` ends, a clean-up gives it up too. */
    follow<T>(opening: Promise<T>, cleanup: CleanupStack): Promise<T> {
      const ended = opening.finally(() => {
        isOver = true;
        unlink();
      });
      cleanup.defer(() => {
        giveUp();
        return ended.catch(ignore);
      });
      return ended;
    },
  };
}

/** Starts a proxy for this child, and does not wait for it. */
export async function hostOnNewProxy(
  options: ProxyOptions,
  occupant: Occupant,
  circumstances: Circumstances & { readonly onReady?: ((opened: OpenProxy) => void) | undefined },
  cleanup: CleanupStack,
): Promise<SeatHost> {
  const start = startSignal(options.signal);
  const proxy = cleanup.use(
    await prepareProxy({ ...options, signal: start.signal }, occupant, circumstances),
  );
  const ready = start.follow(proxy.open(), cleanup).then((opened) => {
    circumstances.onReady?.(opened);
    return opened;
  });
  return hostOf(proxy, proxy.seat, ready);
}

/** Gives this child a further seat at a proxy. It has the proxy's identity and cache unless `own` says otherwise. */
export async function hostBeside(
  proxy: PreparedProxy,
  own: ProxyOptions,
  occupant: Occupant,
  cleanup: CleanupStack,
): Promise<SeatHost> {
  const firstSeats = namesIn('Listener', 'As kubectl proxy');
  const options = { ...without(proxy.options, [...firstSeats, ...PLACE_OPTIONS, 'writeEnv']), ...own };
  const start = startSignal(own.signal);
  const seatCleanup = cleanup.use(new CleanupStack());
  const listeners = cleanup.use(new CleanupStack());
  const { logger = proxy.seat.run.logger } = own;
  const run = { ...proxy.seat.run, ...occupiedBy(occupant, seatCleanup), logger, signal: start.signal };
  const seat = await prepareSeat(options, run, proxy.shared, occupant);
  const opening = proxy.open().then(async (opened) => {
    await seat.open(opened.attached, listeners);
    return opened;
  });
  return hostOf(proxy, seat, start.follow(opening, cleanup));
}
