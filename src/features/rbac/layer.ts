import type { Logger } from '../../base/logger.js';
import type { ApiRequest, ApiResponse, Layer } from '../../kube/handler.js';
import { type Denial, parseDenial, parseEscalation, readRefusal } from './denial.js';
import { describeGrant, describeNeed, keyOf, needOf } from './need.js';

/** A client that tries ever new paths cannot fill the memory, or the log. */
const MAX_LOGGED = 10_000;

export interface Outcome {
  /** Absent if no answer came. */
  readonly status?: number;
  readonly denial?: Denial | undefined;
}

export type CallObserver = (request: ApiRequest, outcome: Outcome) => void;

/** Logs each kind of RBAC refusal once, and tells `observe` how every call ended. */
export function rbacLayer(context: string, logger: Logger, observe?: CallObserver): Layer {
  const logged = new Set<string>();
  const isNew = (key: string) => logged.size < MAX_LOGGED && !logged.has(key) && !!logged.add(key);

  async function explainRefusal(request: ApiRequest, answer: ApiResponse): Promise<ApiResponse> {
    const { response, message } = await readRefusal(answer);
    const denial = parseDenial(message, needOf(request.info));
    if (denial && isNew(keyOf(denial.need))) {
      const { user, need } = denial;
      const text = `RBAC denied (403): ${user} may not ${describeNeed(need)}. ${describeGrant(need)}`;
      logger.warn(`${context}: ${text}`, { context, user, ...need });
    }
    const unheld = parseEscalation(message);
    if (unheld && isNew(unheld)) {
      const text = `RBAC denied (403): the caller hands out rights that it does not hold. Add to its own role: ${unheld}`;
      logger.warn(`${context}: ${text}`, { context });
    }
    observe?.(request, { status: 403, denial });
    return response;
  }

  return (next) => (request) =>
    next(request).then(
      (response) => {
        if (response.status === 403) return explainRefusal(request, response);
        observe?.(request, response);
        return response;
      },
      observe &&
        ((error: unknown) => {
          observe(request, {});
          throw error;
        }),
    );
}
