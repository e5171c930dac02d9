import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { crdPath } from '../../kube/crd.js';
import { BUILT_IN_GROUP } from '../../kube/discovery.js';
import type { Handler } from '../../kube/handler.js';
import { headerValue } from '../../kube/headers.js';
import type { RequestInfo } from '../../kube/request-info.js';
import { acceptAs, Asker } from './ask.js';

/** No server is upgraded faster than this. */
const VERSION_TTL_MS = 1000;
/** The server serves by the old CRD for a moment after a change, and tells the time in whole seconds. */
const SETTLE_MS = 3000;

const Version = v.object({ gitVersion: v.string() });
const Versioned = v.object({ metadata: v.object({ resourceVersion: v.string() }) });
const Crd = v.object({
  metadata: v.object({
    uid: v.string(),
    resourceVersion: v.string(),
    generation: v.number(),
    managedFields: v.optional(v.array(v.object({ time: v.optional(v.string(), '') })), []),
  }),
  spec: v.looseObject({ conversion: v.looseObject({ strategy: v.string() }) }),
  status: v.object({ storedVersions: v.array(v.string()) }),
});

/** Stands for all that can change an object's bytes without a new resourceVersion, such as defaults. */
export type Definition = string;

interface KnownCrd {
  readonly crd: v.InferOutput<typeof Crd>;
  readonly definition: Definition;
  /** The newest time in its `managedFields`. */
  readonly writtenAt: number;
  /** From this `performance.now()` on, the server surely serves by it. */
  readonly settledAt: number;
}

/** A generation alone repeats after a sandbox's reset, and a resourceVersion also moves with the status. */
function definitionOf({ metadata: { uid, generation }, spec }: KnownCrd['crd']): Definition {
  return `${uid} ${generation} ${createHash('sha256').update(JSON.stringify(spec)).digest('base64')}`;
}

/** An aggregated API's resourceVersions promise nothing, and a CRD can change. */
export const isBuiltIn = ({ group }: RequestInfo): boolean => BUILT_IN_GROUP.test(group);

/** Reads one cluster's definitions as the developer, since an operator seldom may read CRDs. */
export class Definitions {
  readonly #handler: Handler;
  readonly #crds = new Map<string, KnownCrd>();
  #version: { readonly askedAt: number; readonly definition: Promise<Definition> } | undefined;

  constructor(handler: Handler) {
    this.#handler = handler;
  }

  /** The definition of a kind at this moment. Rejects if no definition can vouch for its objects. */
  async current(info: RequestInfo): Promise<Definition> {
    return isBuiltIn(info) ? this.#serverVersion() : (await this.#crdOf(info)).definition;
  }

  /** The same for objects that are being read now. Nothing if they may yet come by an earlier definition. */
  async settled(info: RequestInfo): Promise<Definition | undefined> {
    if (isBuiltIn(info)) return this.#serverVersion();
    const now = performance.now();
    const known = await this.#crdOf(info);
    return known.settledAt <= now ? known.definition : undefined;
  }

  get #asker(): Asker {
    return new Asker(this.#handler, {
      headers: ['User-Agent', 'kdevproxy'],
      signal: new AbortController().signal,
    });
  }

  #serverVersion(): Promise<Definition> {
    const askedAt = performance.now();
    if (!this.#version || askedAt - this.#version.askedAt > VERSION_TTL_MS) {
      const answer = this.#asker.json('/version', 'application/json', Version);
      this.#version = { askedAt, definition: answer.then(({ value }) => value.gitVersion) };
    }
    return this.#version.definition;
  }

  async #crdOf({ group, version, resource }: RequestInfo): Promise<KnownCrd> {
    const path = crdPath(`${resource}.${group}`);
    let known = this.#crds.get(path);
    // A CRD can have a megabyte, and its row in a table has the resourceVersion too.
    const row = known && (await this.#asker.json(`${path}?includeObject=None`, acceptAs('Table'), Versioned));
    if (!known || row?.value.metadata.resourceVersion !== known.crd.metadata.resourceVersion)
      this.#crds.set(path, (known = await this.#readCrd(path, known)));
    const { spec, status } = known.crd;
    if (spec.conversion.strategy !== 'None' && status.storedVersions.some((stored) => stored !== version))
      throw new Error('a webhook converts its objects');
    return known;
  }

  async #readCrd(path: string, before: KnownCrd | undefined): Promise<KnownCrd> {
    const { headers, value: crd } = await this.#asker.json(path, 'application/json', Crd);
    const { uid, generation, managedFields } = crd.metadata;
    const definition = definitionOf(crd);
    if (definition === before?.definition) return { ...before, crd };
    const writtenAt = Math.max(0, ...managedFields.map(({ time }) => Date.parse(time) || 0));
    if (generation === 1 && uid !== before?.crd.metadata.uid)
      return { crd, definition, writtenAt, settledAt: 0 };
    // A change that only removes fields, or a reset, leaves no time.
    const hasTime = writtenAt > (before?.writtenAt ?? 0);
    const age = (hasTime && Date.parse(headerValue(headers, 'date') ?? '') - writtenAt) || 0;
    return { crd, definition, writtenAt, settledAt: performance.now() - age + SETTLE_MS };
  }
}
