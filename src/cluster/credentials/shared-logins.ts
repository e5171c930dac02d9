import { onAbort } from '../../base/abort.js';
import type { Clock, Credential, CredentialSource } from './credential.js';
import { type Held, hold } from './keeper.js';

interface SharedLogin {
  users: number;
  /** Aborts when the last user has gone. */
  readonly unused: AbortController;
  latest?: Held | undefined;
  running?: Promise<Credential> | undefined;
}

/** Lets the clusters of one start use one run of a plugin, so that it asks for a password once. */
export class SharedLogins {
  readonly #logins = new Map<string, SharedLogin>();
  readonly #now: Clock;

  constructor(now: Clock) {
    this.#now = now;
  }

  /** Sources with the same `key` share what `logIn` gives, each until its `signal` aborts. */
  source(
    key: string,
    signal: AbortSignal,
    logIn: (signal: AbortSignal) => Promise<Credential>,
  ): CredentialSource {
    const login = this.#logins.get(key) ?? { users: 0, unused: new AbortController() };
    this.#logins.set(key, login);
    login.users++;
    onAbort(signal, () => {
      if (--login.users > 0) return;
      login.unused.abort();
      // `doctor` is done with one cluster before it opens the next.
      this.#logins.set(key, { users: 0, unused: new AbortController(), latest: login.latest });
    });

    return async (previous) => {
      const { latest, running, unused } = login;
      if (running) return running;
      if (latest && latest.credential !== previous && this.#now() < latest.usableUntil)
        return latest.credential;
      login.running = logIn(unused.signal).finally(() => (login.running = undefined));
      login.latest = hold(await login.running, this.#now());
      return login.latest.credential;
    };
  }
}
