// The webhook configurations and CRDs through which the API server calls a workload.
import * as v from 'valibot';
import { explain, invalidOption } from '../../base/errors.js';
import { itemsOf } from '../../pod/spec.js';
import { type Change, type Field, Lendable, locate, ownValue } from './loan.js';
import type { Relays } from './relays.js';
import type { Chosen } from './services.js';

const COLLECTIONS = {
  MutatingWebhookConfiguration: '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations',
  ValidatingWebhookConfiguration: '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
  CRD: '/apis/apiextensions.k8s.io/v1/customresourcedefinitions',
};

const Reference = v.object({ namespace: v.string(), name: v.string(), port: v.optional(v.number(), 443) });
const Hooks = v.optional(v.array(v.object({ name: v.string(), failurePolicy: v.optional(v.string()) })), []);

export interface Caller {
  readonly path: string;
  readonly title: string;
  readonly object: Lendable;
}

export interface Listed {
  readonly callers: readonly Caller[];
  /** Why some kinds could not be listed. */
  readonly unseen: readonly string[];
}

export async function listCallers({ client }: Relays): Promise<Listed> {
  const unseen: string[] = [];
  const listing = Object.entries(COLLECTIONS).map(async ([kind, path]) => {
    const list = await client.json('GET', path, itemsOf(Lendable)).catch((error: unknown) => {
      unseen.push(explain(error));
    });
    return (list?.items ?? []).map((object) => {
      const { name } = object.metadata;
      return { path: `${path}/${name}`, title: `the ${kind} ${name}`, object };
    });
  });
  return { callers: (await Promise.all(listing)).flat(), unseen };
}

/** Its webhooks that call a Service of this namespace. */
function referencesIn(caller: Lendable, namespace: string) {
  const all: [Field, boolean][] = v
    .parse(Hooks, caller['webhooks'])
    .map(({ name, failurePolicy }) => [['webhooks', name], failurePolicy === 'Ignore']);
  all.push([['spec', 'conversion', 'webhook'], false]);
  return all.flatMap(([hook, canBePassedOver]) => {
    const field = [...hook, 'clientConfig', 'service'];
    const { success, output } = v.safeParse(Reference, locate(caller, field).value);
    return success && output.namespace === namespace ? { ...output, field, canBePassedOver } : [];
  });
}

/**
 * The API server keeps its connections to the deployed Pods for as long as calls keep coming, whatever the Service
 * says. It makes new ones for a webhook whose address has changed, and it drops a slash at the end of the path.
 */
export function reconnection(caller: Lendable, namespace: string, services: readonly string[]): Change[] {
  return referencesIn(caller, namespace)
    .filter(({ name }) => services.includes(name))
    .map((reference) => {
      const field = [...reference.field, 'path'];
      const was = v.parse(v.optional(v.string()), ownValue(caller, field));
      return { field, was, is: was?.endsWith('/') ? was.slice(0, -1) : `${was ?? ''}/` };
    });
}

export interface Webhook {
  /** The container's. */
  readonly port: number;
  /** The name that its certificate needs. */
  readonly host: string;
  /** Nothing for one that is guessed. */
  readonly caller: string | undefined;
  readonly canBePassedOver: boolean;
}

/** For a developer who may not list them, they are guessed from the names and numbers of the ports. */
export function webhooksOf({ callers, unseen }: Listed, namespace: string, chosen: Chosen): Webhook[] {
  const known = callers.flatMap(({ object, title }) =>
    referencesIn(object, namespace).flatMap(({ name, port, canBePassedOver }) => {
      const door = chosen.doors.find((each) => each.service === name && each.port === port);
      return door ? { door, caller: title, canBePassedOver } : [];
    }),
  );
  const guessed = chosen.doors
    .filter(({ route }) => unseen.length > 0 && route.port === chosen.webhookPort)
    .map((door) => ({ door, caller: undefined, canBePassedOver: false }));
  return [...known, ...guessed].map(({ door, ...rest }) => ({
    ...rest,
    port: door.route.port,
    host: `${door.service}.${namespace}.svc`,
  }));
}

/** For `--scale-down`, which leaves the relay nobody to fall back on. */
export function refuseIfUnanswered(webhooks: readonly Webhook[], title: string): void {
  const needed = webhooks.find(({ canBePassedOver }) => !canBePassedOver);
  if (!needed) return;
  const what = needed.caller
    ? `${needed.caller} needs an answer from ${title}`
    : `${title} seems to serve webhooks at ${needed.host}, whose configurations you may not read`;
  throw invalidOption(
    `${what}. With --scale-down, the cluster would refuse those calls whenever your laptop is away.`,
    'Leave out --scale-down. If the operator has no Lease, add --beside-deployed, and both copies will reconcile. To run yours alone, use --sandbox.',
  );
}
