import { isFromApiServer } from '../../cluster/rancher/answers.js';
import type { Layer } from '../../kube/handler.js';
import type { ResourceNames } from '../../kube/resource-names.js';

/**
 * `calls()` cannot wait for discovery, so a resource's other spellings are looked up before its first call is
 * answered. Only an API server has discovery, and it shows itself by an `Audit-Id`.
 */
export function learnNames(names: ResourceNames, isWanted: () => boolean): Layer {
  let isApiServer = false;
  return (next) => {
    const learning: typeof next = async (request) => {
      const response = await next(request);
      isApiServer ||= isFromApiServer(response.headers);
      if (isApiServer) await names.learn(request.info);
      return response;
    };
    return (request) => (isWanted() ? learning(request) : next(request));
  };
}
