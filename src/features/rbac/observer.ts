import * as v from 'valibot';
import type { KubeClient } from '../../kube/client.js';
import type { ApiRequest } from '../../kube/handler.js';
import { isWrite } from '../../kube/request-info.js';
import { queryValues, splitTarget } from '../../kube/request-target.js';
import { callNeeds, impersonationNeeds, isNamespaceObject, isPodStream } from './call-needs.js';
import type { CallObserver } from './layer.js';
import type { Need } from './need.js';

/** From this minor version on, a pod's WebSocket streams need `create` beside `get`. */
const STREAMS_NEED_CREATE_FROM = 35;

const Version = v.object({ minor: v.string() });

export interface ObservedCluster {
  readonly client: KubeClient;
  /** False when an identity is set, because the caller's own headers are then dropped. */
  readonly passesImpersonation: () => boolean;
}

/** Where an observer reports to. */
export interface Findings {
  need(need: Need): void;
  /** Needs that take a question to the server first. */
  later(needs: Promise<Need[]>): void;
  namespaceDeleted(name: string): void;
  /** The caller wrote a role or a binding. */
  delegates(): void;
}

const isDryRun = ({ target }: ApiRequest) => queryValues(splitTarget(target).query, 'dryRun').length > 0;

export function observeCalls(cluster: ObservedCluster, findings: Findings): CallObserver {
  let version: Promise<boolean> | undefined;
  const streamsNeedCreate = () =>
    (version ??= cluster.client.json('GET', '/version', Version, { timeoutMs: 10_000 }).then(
      ({ minor }) => Number.parseInt(minor, 10) >= STREAMS_NEED_CREATE_FROM,
      // A right too many does less harm than a role that fails.
      () => true,
    ));

  return (request, outcome) => {
    // The call itself is then authorized for the other user.
    const borrowed = cluster.passesImpersonation() ? impersonationNeeds(request.headers) : [];
    for (const need of borrowed.length > 0 ? borrowed : callNeeds(request, outcome)) {
      findings.need(need);
      if (isPodStream(need)) {
        findings.later(streamsNeedCreate().then((yes) => (yes ? [{ ...need, verb: 'create' }] : [])));
      }
      const isDeleted = need.verb === 'delete' && outcome.status === 200 && !isDryRun(request);
      if (isDeleted && isNamespaceObject(need)) findings.namespaceDeleted(need.name);
    }
    const { info } = request;
    if (info.group === 'rbac.authorization.k8s.io' && isWrite(info) && !info.verb.startsWith('delete')) {
      findings.delegates();
    }
  };
}
