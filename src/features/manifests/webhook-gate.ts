import { connect } from 'node:tls';
import * as v from 'valibot';
import { ignore } from '../../base/ignore.js';
import { addressOf } from '../../cluster/routes/dial.js';
import type { ApiResource } from '../../kube/discovery.js';
import { localHostOf } from '../../kube/webhooks.js';
import { conversionOf } from './conversion.js';
import type { Plan } from './plan.js';

const HANDSHAKE_MS = 2000;

const Names = v.array(v.string());
const Rule = v.object({ apiGroups: Names, resources: Names, operations: Names });

const hasAny = (names: readonly string[], ...wanted: readonly string[]) =>
  names.some((name) => name === '*' || wanted.includes(name));

/** The local addresses that the API server may call: all, or those for a write to one `resource`. */
export function webhookHosts({ webhooks, crds }: Plan, resource?: ApiResource): string[] {
  const { group = '', name = '' } = resource ?? {};
  const covers = (rule: unknown) =>
    v.is(Rule, rule) &&
    hasAny(rule.apiGroups, group) &&
    hasAny(rule.resources, name, '*/*') &&
    hasAny(rule.operations, 'CREATE', 'UPDATE');
  const admitting = webhooks
    .flatMap((each) => each.webhooks)
    .filter(({ rules }) => !resource || [rules].flat().some(covers));
  const converting = crds
    .filter(({ object }) => !resource || object.metadata.name === `${name}.${group}`)
    .flatMap(({ object }) => conversionOf(object.spec)?.webhook ?? []);
  return [...admitting, ...converting].flatMap(({ clientConfig }) => localHostOf(clientConfig) ?? []);
}

/** Whether a server with our certificate listens there. Go would log an error for a connection without TLS. */
function answers(host: string, ca: string | undefined): Promise<boolean> {
  const address = addressOf(new URL(`https://${host}`));
  return new Promise((resolve) => {
    const socket = connect({ ...address, ca, timeout: HANDSHAKE_MS }, () => {
      resolve(true);
      socket.end().resume().unref();
    });
    socket.on('timeout', () => socket.destroy());
    socket.on('error', ignore).on('close', () => resolve(false));
  });
}

export async function allAnswer(hosts: readonly string[], ca: string | undefined): Promise<boolean> {
  return !(await Promise.all([...new Set(hosts)].map((host) => answers(host, ca)))).includes(false);
}
