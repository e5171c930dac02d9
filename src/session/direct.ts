import type { KubeConfig } from '@kubernetes/client-node';
import { stringify } from 'lossless-json';
import { abortForMany } from '../base/abort.js';
import { CleanupStack } from '../base/cleanup.js';
import { KdevproxyError } from '../base/errors.js';
import { parseManifests } from '../base/files/manifests.js';
import { ignore } from '../base/ignore.js';
import type { Logger } from '../base/logger.js';
import { mayGoUnawaited } from '../base/waiting.js';
import type { Cluster } from '../cluster/cluster.js';
import { type LocalKubeconfig, localKubeconfig } from '../cluster/kubeconfig/local.js';
import { prepareLocalSide } from '../http/listener/local-side.js';
import { applyObjects } from '../kube/apply.js';
import type { History } from '../observe/calls/history.js';
import type { DirectClient } from './api.js';
import { waitFor } from './wait-for.js';

const GIVEN = 'what was given to apply()';

export async function loadKubeConfig(kubeconfig: LocalKubeconfig): Promise<KubeConfig> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  config.loadFromString(JSON.stringify(kubeconfig));
  return config;
}

function textOf(manifest: string | object): string {
  if (Buffer.isBuffer(manifest)) return manifest.toString();
  if (typeof manifest !== 'string') return stringify(manifest) ?? '';
  if (!/^\S+\.(ya?ml|json)$/.test(manifest)) return manifest;
  throw new KdevproxyError('INVALID_FILE', `apply() takes a file's text, and ${manifest} is its path`, {
    hint: 'Read it first, with readFile().',
  });
}

/** Objects go through the same reader as text, so that both get the same checks. */
function objectsIn(manifests: Parameters<DirectClient['apply']>[0]) {
  const objects = [manifests].flat().flatMap((each) => parseManifests(textOf(each), GIVEN));
  if (objects.length > 0) return objects;
  throw new KdevproxyError('INVALID_FILE', `${GIVEN} holds no object`, {
    hint: 'Give the text of a YAML file, an object, or a list of them.',
  });
}

/** A test's own way to one cluster. It passes the guards, and none of the layers that the operator's calls meet. */
export function openDirect(
  cluster: Cluster,
  history: History,
  logger: Logger,
): { readonly direct: DirectClient; close(): Promise<void> } {
  const cleanup = new CleanupStack();
  const closing = abortForMany();
  const { signal: closed } = closing;
  let listening: Promise<LocalKubeconfig> | undefined;

  function checkOpen(): void {
    if (closed.aborted) throw new KdevproxyError('ABORTED', 'the proxy is closed');
  }

  /** A port and a token of its own, which the operator never learns. */
  async function listen(): Promise<LocalKubeconfig> {
    checkOpen();
    const local = await prepareLocalSide({ sharesThread: true }, logger);
    const { url } = cleanup.use(await local.serve(cluster.handler, 0));
    return localKubeconfig([{ ...cluster, url }], local.access);
  }

  return {
    direct: {
      async apply(manifests) {
        checkOpen();
        return applyObjects(cluster.client, objectsIn(manifests), cluster.namespace);
      },
      waitFor: (reference, condition, options = {}) =>
        mayGoUnawaited(waitFor({ reference, condition, options }, { cluster, history, closed })),
      kubeConfig: async () => loadKubeConfig(await (listening ??= listen())),
    },
    async close() {
      closing.abort();
      await listening?.catch(ignore);
      await cleanup.close();
    },
  };
}
