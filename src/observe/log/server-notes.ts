import { LRUCache } from 'lru-cache';
import { isBuiltIn } from '../../kube/apply.js';
import { headerValues } from '../../kube/headers.js';
import { describeObject } from '../../kube/request-info.js';
import type { ResourceNames } from '../../kube/resource-names.js';
import { type Exchange, type Observation, writesObject } from '../calls/observation.js';
import { mayQuoteSecrets, safeToShow } from '../hiding/failure.js';
import { clip } from '../hiding/redact.js';
import type { Warn } from './warnings.js';

const MAX_REMEMBERED = 2000;
const MAX_WARNING = 2000;
/** One 404 may be a client that looks whether an optional API is there. */
const UNSERVED_CALLS = 3;

/** RFC 7234: a code, an agent, and the text in quotes. A proxy on the way may join several with commas. */
const WARNING_TEXT = /\d{3} \S+ "((?:[^"\\]|\\.)*)"/g;
/** These name a field or a version, and never a value. */
const QUOTES_NO_VALUE = /^(?:unknown|duplicate) field "[^"]*"$|^[\w./]+ \w+ is deprecated in v\d/;

export const warningsIn = ({ response }: Exchange): string[] =>
  headerValues(response?.headers ?? [], 'warning');

function unservedApi({ call }: Observation): string | undefined {
  const { group, version, resource, subresource, path } = call;
  if (resource) return group && !subresource ? `${resource}.${group} in version ${version}` : undefined;
  const api = /^\/apis\/([^/]+\.[^/]+\/[^/]+)$/.exec(path)?.[1];
  return api && `the API ${api}`;
}

async function whyUnserved({ call, info }: Observation, names: ResourceNames): Promise<string> {
  const { group, version, resource } = call;
  await names.learn(info);
  if (names.has(info)) return ' at that path. Check the version, and whether the kind has a namespace.';
  if (resource && isBuiltIn({ kind: '', apiVersion: `${group}/${version}` }))
    return ': its release of Kubernetes lacks it, or has it turned off.';
  const missing = resource
    ? `the CRD ${resource}.${group} is missing, or lacks that version`
    : 'its CRDs are missing';
  return `: ${missing}. Install it, or give it to --crds. If another project defines it, --crds also takes an https:// URL.`;
}

/** Passes on, once each, what the server says beside its answers: its warnings, and that it lacks a kind. */
export class ServerNotes {
  readonly #warn: Warn;
  readonly #namesOf: (context: string) => ResourceNames;
  readonly #said = new LRUCache<string, true>({ max: MAX_REMEMBERED });
  readonly #unserved = new Map<string, { count: number; warned?: Promise<ReturnType<Warn>> }>();

  constructor(warn: Warn, namesOf: (context: string) => ResourceNames) {
    this.#warn = warn;
    this.#namesOf = namesOf;
  }

  /** Whether some kind is missing, so that a call which succeeds may be news. */
  get isWaiting(): boolean {
    return this.#unserved.size > 0;
  }

  /** Resolves when the warnings that wait for discovery are out. */
  async settled(): Promise<void> {
    for (const { warned } of this.#unserved.values()) await warned;
  }

  addWarnings(seen: Observation, exchange: Exchange): void {
    const { call, info } = seen;
    const header = Buffer.from(warningsIn(exchange).join(', '), 'latin1').toString();
    for (const [, quoted = ''] of header.matchAll(WARNING_TEXT)) {
      const words = quoted.replace(/\\(.)/g, '$1');
      const isSafe = QUOTES_NO_VALUE.test(words) || !mayQuoteSecrets(exchange.request.info);
      const shown = isSafe
        ? clip(safeToShow(words), MAX_WARNING)
        : 'its words are hidden, as they may quote a secret';
      const key = [call.context, call.group, call.resource, shown].join(' ');
      if (this.#said.get(key)) continue;
      this.#said.set(key, true);
      const text = `${call.context} warns about ${call.verb} ${describeObject(info)}: ${shown}`;
      this.#warn(text, call.name && writesObject(info) ? seen : undefined);
    }
  }

  /** True if a warning has explained this call's 404. */
  explainsMissingKind(seen: Observation): boolean {
    const api = seen.isUnserved || this.isWaiting ? unservedApi(seen) : undefined;
    if (!api) return false;
    const { context, status } = seen.call;
    const key = `${context} does not serve ${api}`;
    const state = this.#unserved.get(key) ?? { count: 0 };
    if (!seen.isUnserved) {
      if (status > 0 && status < 400 && this.#unserved.delete(key))
        void state.warned?.then((retract) => retract(`${context} now serves ${api}`));
      return false;
    }
    if (this.#unserved.size < MAX_REMEMBERED) this.#unserved.set(key, state);
    if (++state.count === UNSERVED_CALLS)
      state.warned = whyUnserved(seen, this.#namesOf(context)).then((why) => this.#warn(key + why));
    return state.count >= UNSERVED_CALLS;
  }
}
