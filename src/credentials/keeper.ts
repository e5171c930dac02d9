import { type Credential, type CredentialSource, isSameCredential } from './credential.js';

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 30_000;
/** A credential that arrives expired, as it does when a clock is wrong, still serves this long. */
const SHORTEST_LIFE_MS = 1000;
const MAX_STUBBORN_ROUTES = 256;

interface Held {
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

function hold(credential: Credential, now: number): Held {
  const life = (credential.expiresAt ?? Infinity) - now;
  const before = (margin: number) =>
    now + Math.max(life - margin, Math.min(SHORTEST_LIFE_MS, life > 0 ? life / 2 : Infinity));
  return {
    credential,
    renewAt: before(Math.min(60_000, life / 4)),
    usableUntil: before(Math.min(5000, life / 10)),
  };
}

/** Holds one connection's credential, and decides when its source is asked for another. */
export class CredentialKeeper {
  readonly #events: KeeperEvents;
  #source: CredentialSource;
  #held: Held | undefined;
  #pending: Promise<Credential> | undefined;
  #failure: { readonly error: unknown } | undefined;
  /** Renewals in a row that failed or did not help. Each doubles the pause before the next. */
  #fruitless = 0;
  #pausedUntil = 0;
  #acceptedSinceRenewal = false;
  /** Routes that reject even a new credential, as a broken aggregated API does while the rest works. */
  readonly #stubborn = new Set<string>();

  constructor(source: CredentialSource, events: KeeperEvents) {
    this.#source = source;
    this.#events = events;
  }

  /** The credential, if one can be used without waiting. */
  atHand(): Credential | undefined {
    const held = this.#held;
    if (!held || held.renewAt === Infinity) return held?.credential;
    const now = Date.now();
    if (now >= held.usableUntil) return undefined;
    // A failure is reported through the events, and the old credential still serves.
    if (now >= held.renewAt && !this.#pending && !this.#pausedByFailure()) this.#renew().catch(() => {});
    return held.credential;
  }

  async get(): Promise<Credential> {
    const ready = this.atHand() ?? this.#pending;
    if (ready) return ready;
    if (this.#pausedByFailure()) throw this.#failure?.error;
    return this.#renew();
  }

  /** For a login that the user has changed. Nothing of the old one is used again. */
  replaceSource(source: CredentialSource): void {
    this.#source = source;
    this.#held = this.#pending = this.#failure = undefined;
    this.#fruitless = this.#pausedUntil = 0;
    this.#stubborn.clear();
  }

  /** `route` is asked for only while some route is stubborn, which keeps this free for most requests. */
  accepted<T>(request: T, route: (request: T) => string): void {
    this.#acceptedSinceRenewal = true;
    if (this.#stubborn.size > 0) this.#stubborn.delete(route(request));
  }

  /** Another credential to try instead of `credential`, or nothing. Rejects if the login fails. */
  async rejected(credential: Credential, route: string): Promise<Credential | undefined> {
    const isNews = this.#acceptedSinceRenewal && !this.#stubborn.has(route) && !this.#failure;
    const next = await this.#successor(credential, isNews, route);
    return next && !isSameCredential(next, credential) ? next : undefined;
  }

  #successor(credential: Credential, isNews: boolean, route: string): Promise<Credential> | undefined {
    if (this.#held?.credential !== credential) return this.get();
    // Requests wait for the first renewal, which probably helps, but not for further ones.
    if (this.#pending) return this.#fruitless <= 1 ? this.#pending : undefined;
    if (isNews) this.#fruitless = this.#pausedUntil = 0;
    if (this.#pausedByFailure()) throw this.#failure?.error;
    if (this.#stubborn.size < MAX_STUBBORN_ROUTES) this.#stubborn.add(route);
    return Date.now() < this.#pausedUntil ? undefined : this.#renew({ afterRejection: true });
  }

  #pausedByFailure(): boolean {
    return this.#failure !== undefined && Date.now() < this.#pausedUntil;
  }

  #pause(): void {
    this.#pausedUntil = Date.now() + Math.min(FIRST_PAUSE_MS * 2 ** (this.#fruitless - 1), LONGEST_PAUSE_MS);
  }

  #renew({ afterRejection = false } = {}): Promise<Credential> {
    const source = this.#source;
    if (afterRejection) this.#fruitless++;
    const succeed = (credential: Credential) => {
      if (source !== this.#source) return this.get();
      if (afterRejection) this.#pause();
      else this.#fruitless = this.#pausedUntil = 0;
      this.#pending = this.#failure = undefined;
      this.#acceptedSinceRenewal = false;
      this.#events.changed(credential);
      this.#held = hold(credential, Date.now());
      return credential;
    };
    const fail = (error: unknown) => {
      if (source !== this.#source) return this.get();
      if (!afterRejection) this.#fruitless++;
      this.#pause();
      this.#pending = undefined;
      this.#failure = { error };
      this.#events.failed(error);
      throw error;
    };
    return (this.#pending = source(this.#held?.credential).then(succeed, fail));
  }
}
