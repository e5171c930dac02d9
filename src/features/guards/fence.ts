import { listOf } from '../../base/options/options.js';
import type { Layer } from '../../kube/handler.js';
import { describeObject, type RequestInfo } from '../../kube/request-info.js';
import { statusResponse } from '../../kube/status.js';
import { effectOf, type GuardedCall } from './effect.js';
import type { GuardOptions } from './options.js';

/** A Namespace object is in its own URL, but it is cluster-scoped. */
export function namespaceWritten({ group, resource, namespace }: RequestInfo): string {
  return group === '' && resource === 'namespaces' ? '' : namespace;
}

/** The refusal of `--read-only`, `--dry-run` or `--write-namespace`, judged by the request's head alone. */
export function whyFenced(call: GuardedCall, options: GuardOptions): string | undefined {
  const namespaces = listOf(options.writeNamespace);
  const flag = options.readOnly
    ? '--read-only'
    : options.dryRun
      ? '--dry-run'
      : namespaces.length > 0 && '--write-namespace';
  const effect = flag && effectOf(call);
  if (!effect || effect === 'read') return undefined;

  const { method, info } = call;
  if (effect === 'unknown') {
    return `${flag} refuses ${method} ${info.path}, because what it would do is not known. Use a plain Kubernetes API path, or drop the flag.`;
  }
  const what = `${info.verb} ${describeObject(info)}`;
  if (options.readOnly) return `--read-only refuses ${what}. Drop the flag to allow it.`;
  if (namespaces.length > 0 && !namespaces.includes(namespaceWritten(info))) {
    const reason = namespaceWritten(info)
      ? 'Add its namespace to the flag to allow it.'
      : 'It is cluster-scoped; drop the flag to allow it.';
    return `--write-namespace (${namespaces.join(', ')}) refuses ${what}. ${reason}`;
  }
  return options.dryRun && effect === 'connect'
    ? cannotDryRun(info, 'it reaches past the API server')
    : undefined;
}

export function cannotDryRun(info: RequestInfo, reason: string): string {
  return `--dry-run refuses ${info.verb} ${describeObject(info)}, because ${reason}. Drop the flag to allow it.`;
}

export function fence(options: GuardOptions): Layer {
  return (next) => (request) => {
    const refusal = whyFenced(request, options);
    return refusal ? Promise.resolve(statusResponse(403, refusal)) : next(request);
  };
}
