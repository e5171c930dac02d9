import { explain, invalidOption, KdevproxyError } from '../../base/errors.js';
import { ignore } from '../../base/ignore.js';
import { Turns } from '../../base/turns.js';
import { MANAGEMENT_ID } from '../../cluster/rancher/cluster-id.js';
import type { Front } from './front.js';
import { type FrontCluster, type FrontModel, mintToken } from './model.js';

/** What goes wrong with a Rancher, on demand. Each has taken effect when it resolves, and may be repeated. */
export interface RancherControls {
  /** The kubeconfig's token now gets Rancher's refusal. Watches that are open go on. */
  expireToken(): Promise<void>;
  /** Writes a new token to the kubeconfig, where a running proxy picks it up. */
  renewToken(): Promise<void>;
  /** Takes the cluster's agent away: its open watches are cut, and new calls get Rancher's 500. */
  disconnect(cluster: string): Promise<void>;
  reconnect(cluster: string): Promise<void>;
  /** Cuts every connection, as a restart of Rancher does. The address, tokens and clusters stay. */
  restartFront(): Promise<void>;
}

interface ControlledParts {
  readonly front: Front;
  readonly model: FrontModel;
  /** The one that the kubeconfig starts with. */
  readonly token: string;
  readonly saveToken: (token: string) => Promise<void>;
}

function downstreamCluster({ clusters }: FrontModel, id: string): FrontCluster {
  const cluster = clusters.get(id);
  if (cluster && id !== MANAGEMENT_ID) return cluster;
  const message = cluster
    ? 'the management cluster has no agent'
    : `the sandbox has no cluster ${JSON.stringify(id)}`;
  const ids = [...clusters.keys()].filter((each) => each !== MANAGEMENT_ID);
  throw invalidOption(message, `Name one of these: ${ids.join(', ')}.`);
}

/** Close it before the front, which a restart would otherwise open again. */
export function controlFront({ front, model, token, saveToken }: ControlledParts): {
  readonly controls: RancherControls;
  close(): Promise<void>;
} {
  // A proxy may still hold an earlier one than the kubeconfig has.
  const issued = [token];
  let isClosed = false;
  const turns = new Turns();

  function inTurn(step: () => void | Promise<void>): Promise<void> {
    if (isClosed) {
      const hint = 'Start a new one with startSandbox().';
      return Promise.reject(new KdevproxyError('SANDBOX_FAILED', 'the sandbox is closed', { hint }));
    }
    return turns.take(step);
  }

  function expire(): void {
    for (const each of issued.splice(0)) model.tokens.delete(each);
  }

  function renew(): Promise<void> {
    const next = mintToken(model);
    issued.push(next);
    return saveToken(next);
  }

  function setState(id: string, state: FrontCluster['state']): void {
    downstreamCluster(model, id).state = state;
    if (state !== 'active') front.cut(id);
  }

  async function restart(): Promise<void> {
    await front.close();
    await front.reopen().catch((cause: unknown) => {
      const message = `the front cannot listen at ${front.origin} again: ${explain(cause)}`;
      throw new KdevproxyError('SANDBOX_FAILED', message, { hint: 'Call restartFront() again.', cause });
    });
  }

  return {
    controls: {
      expireToken: () => inTurn(expire),
      renewToken: () => inTurn(renew),
      disconnect: (id) => inTurn(() => setState(id, 'agent-disconnected')),
      reconnect: (id) => inTurn(() => setState(id, 'active')),
      restartFront: () => inTurn(restart),
    },
    close() {
      isClosed = true;
      return turns.take(ignore);
    },
  };
}
