import type { Logger } from '../../base/logger.js';
import { bufferIfSmall, MAX_OBJECT_BYTES } from '../../kube/body.js';
import type { Layer } from '../../kube/handler.js';
import { objectName } from '../../kube/object-name.js';
import { describeObject, isWrite } from '../../kube/request-info.js';
import { namespaceWritten } from './fence.js';

const MAX_LISTED = 1000;

/** Collects the writes that passed a dry run, and lists them at the end. */
export class DryRunReport {
  readonly #changes = new Map<string, number>();
  #unlisted = 0;

  readonly layer: Layer = (next) => async (request) => {
    const response = await next(request);
    const { info } = request;
    if (!isWrite(info) || response.status >= 300) return response;
    // A create has no name in its URL.
    const body =
      info.verb === 'create' ? await bufferIfSmall(response.body, MAX_OBJECT_BYTES) : response.body;
    const name =
      info.name || (info.verb === 'create' && Buffer.isBuffer(body) ? objectName(response, body) : '');
    this.#count(`${info.verb} ${describeObject({ ...info, name })}`);
    return { ...response, body };
  };

  print(context: string, logger: Logger): void {
    if (this.#changes.size === 0) return logger.info(`dry run: nothing would have changed on ${context}`);
    logger.info(`dry run: nothing was stored. This would have changed on ${context}:`);
    for (const [change, times] of this.#changes)
      logger.info(`  would ${change}${times > 1 ? ` (${times} times)` : ''}`);
    if (this.#unlisted > 0) logger.info(`  and ${this.#unlisted} more`);
  }

  #count(change: string): void {
    const times = this.#changes.get(change) ?? 0;
    if (times > 0 || this.#changes.size < MAX_LISTED) this.#changes.set(change, times + 1);
    else this.#unlisted++;
  }
}

/** People take `-n` for a fence. It is only a default. */
export function warnOutsideNamespace(namespace: string, logger: Logger): Layer {
  let warned = false;
  return (next) => (request) => {
    const { info } = request;
    if (!warned && isWrite(info) && namespaceWritten(info) !== namespace) {
      warned = true;
      logger.warn(
        `${info.verb} ${describeObject(info)} is outside the namespace ${namespace}. -n only sets a default; to refuse such writes, add --write-namespace ${namespace}`,
      );
    }
    return next(request);
  };
}
