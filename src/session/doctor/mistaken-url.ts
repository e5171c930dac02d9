import { hasCode, KdevproxyError } from '../../base/errors.js';
import type { ServerUrl } from '../../kube/server-url.js';

/** Rancher's other URLs that name a cluster, a slip of the finger, and an API path after the right URL. */
const NAMES_A_CLUSTER = /^(.*?)\/(?:k8s\/clusters?|v3\/clusters|c|p)\/([^/:]+)/;
const API_PATH = /\/(api|api\/v1|apis|version)$/;

function meantPath(basePath: string): string {
  const [, root, id] = NAMES_A_CLUSTER.exec(basePath) ?? [];
  if (id) return `${root}/k8s/clusters/${id}`;
  return basePath.replace(/\/dashboard(\/.*)?$/, '/k8s/clusters/ID').replace(API_PATH, '');
}

/** For a server where no Kubernetes answers. If its URL looks like a mistake, the remedy is the right one. */
export function withMeantUrl(error: unknown, { origin, basePath }: ServerUrl): unknown {
  const meant = meantPath(basePath);
  if (meant === basePath || !hasCode(error, 'UNREACHABLE')) return error;
  return new KdevproxyError(error.code, error.message, { hint: `Try the server URL ${origin}${meant}` });
}
