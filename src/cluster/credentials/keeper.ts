import { ignore } from '../../base/ignore.js';
import { type Clock, type Credential, type CredentialSource, isSameCredential } from './credential.js';

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 30_000;
/** A credential that arrives expired, as it does when a clock is wrong, still serves this long. */
const SHORTEST_LIFE_MS = 1000;
const MAX_REJECTING_ROUTES = 256;

export interface Held {
  readonly credential: Credential;
  /** From here on it is renewed in the background, and from `usableUntil` on requests wait. */
  readonly renewAt: number;
  readonly usableUntil: number;
}

export interface KeeperEvents {
  /** Called before any request can use the credential. */
  changed(credential: Credential): void;
  failed(error: unknown): void;
}

export function hold(credential: Credential, now: number): Held {
  const life = (credential.expiresAt ?? Infinity) - now;
  const shortest = life > 0 ? Math.min(SHORTEST_LIFE_MS, life / 2) : SHORTEST_LIFE_MS;
  const before = (margin: number) => now + Math.max(life - margin, shortest);
  return {
    credential,
    renewAt: before(Math.min(60_000, life / 4)),
    usableUntil: before(Math.min(5000, life / 10)),
  };
}

/** Holds one connection's credential, and decides when its source is asked for another. */
export class CredentialKeeper {
  readonly #events: KeeperEvents;
  readonly #now: Clock;
  #source: CredentialSource;
  #held: Held | undefined;
  #pending: Promise<Credential> | undefined;
  /** The pending renewal follows a first rejection. It will probably help, so requests wait for it. */
  #callsAwaitRenewal = false;
  #failure: { readonly error: unknown } | undefined;
  /** Renewals in a row that failed or followed a rejection. Each doubles the pause before the next. */
  #streak = 0;
  #pausedUntil = 0;
  #acceptedSinceRenewal = false;
  /** Routes that reject even a new credential, as a broken aggregated API does while the rest works. */
  readonly #rejectingRoutes = new Set<string>();

  constructor(source: CredentialSource, events: KeeperEvents, now: Clock = () => Date.now()) {
    this.#source = source;
    this.#events = events;
    this.#now = now;
  }

  /** The credential, if one can be used without waiting. */
  atHand(): Credential | undefined {
    const held = this.#callsAwaitRenewal ? undefined : this.#held;
    if (!held || held.renewAt === Infinity) return held?.credential;
    const now = this.#now();
    if (now >= held.usableUntil) return undefined;
    // A failure is reported through the events, and the old credential still serves.
    if (now >= held.renewAt && !this.#pending && !this.#pausedByFailure()) this.#renew().catch(ignore);
    return held.credential;
  }

  async get(): Promise<Credential> {
    const ready = this.atHand();
    if (ready) return ready;
    // If it fails, the rejected credential is still the best that there is.
    if (this.#pending) return this.#callsAwaitRenewal ? this.#pending.catch(() => this.get()) : this.#pending;
    if (this.#pausedByFailure()) throw this.#failure?.error;
    return this.#renew();
  }

  /** Takes a credential that another program has renewed. The pause stays, because it may be no better. */
  adopt(credential: Credential): void {
    this.#events.changed(credential);
    this.#held = hold(credential, this.#now());
    this.#failure = undefined;
  }

  /** For a login that the user has changed. Nothing of the old one is used again. */
  replaceSource(source: CredentialSource): void {
    this.#source = source;
    this.#held = this.#pending = this.#failure = undefined;
    this.#callsAwaitRenewal = false;
    this.#streak = this.#pausedUntil = 0;
    this.#rejectingRoutes.clear();
  }

  /** `routeOf` is called only while some route keeps rejecting, which keeps this free for most requests. */
  accepted<T>(request: T, routeOf: (request: T) => string): void {
    this.#acceptedSinceRenewal = true;
    if (this.#rejectingRoutes.size > 0) this.#rejectingRoutes.delete(routeOf(request));
  }

  /** Another credential to try instead of `credential`, or nothing. Rejects if the login fails. */
  async rejected(credential: Credential, route: string): Promise<Credential | undefined> {
    const next = await this.#successor(credential, route);
    return next && !isSameCredential(next, credential) ? next : undefined;
  }

  #successor(credential: Credential, route: string): Promise<Credential> | undefined {
    if (this.#held?.credential !== credential) return this.get();
    const isNews = this.#acceptedSinceRenewal && !this.#rejectingRoutes.has(route) && !this.#failure;
    if (this.#rejectingRoutes.size < MAX_REJECTING_ROUTES) this.#rejectingRoutes.add(route);
    if (isNews) this.#streak = this.#pausedUntil = 0;
    if (this.#pending) return this.#callsAwaitRenewal || this.#streak === 0 ? this.#pending : undefined;
    if (this.#pausedByFailure()) throw this.#failure?.error;
    if (this.#now() < this.#pausedUntil) return undefined;
    this.#callsAwaitRenewal = this.#streak === 0;
    return this.#renew({ afterRejection: true });
  }

  #pausedByFailure(): boolean {
    return this.#failure !== undefined && this.#now() < this.#pausedUntil;
  }

  #settle(shouldPause: boolean): void {
    this.#pending = undefined;
    this.#callsAwaitRenewal = this.#acceptedSinceRenewal = false;
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** this.#streak, LONGEST_PAUSE_MS);
    this.#pausedUntil = shouldPause ? this.#now() + pause : 0;
    this.#streak = shouldPause ? this.#streak + 1 : 0;
  }

  #renew({ afterRejection = false } = {}): Promise<Credential> {
    const source = this.#source;
    const succeed = (credential: Credential) => {
      if (source !== this.#source) return this.get();
      this.#settle(afterRejection);
      this.adopt(credential);
      return credential;
    };
    const fail = (error: unknown) => {
      if (source !== this.#source) return this.get();
      this.#settle(true);
      this.#failure = { error };
      this.#events.failed(error);
      throw error;
    };
    return (this.#pending = source(this.#held?.credential).then(succeed, fail));
  }
}
