import { type Logger, printable } from '../../base/logger.js';
import { qualifiedResource, type RequestInfo } from '../../kube/request-info.js';
import { redactInfo } from '../hiding/redact.js';

const MAX_RESOURCES = 1000;
const PRINTED_RESOURCES = 12;
const OTHER = 'other paths';

interface Count {
  calls: number;
  failed: number;
}

function total(counts: Iterable<Count>): Count {
  const sum = { calls: 0, failed: 0 };
  for (const { calls, failed } of counts) {
    sum.calls += calls;
    sum.failed += failed;
  }
  return sum;
}

const formatCount = ({ calls, failed }: Count) => `${calls}${failed > 0 ? ` (${failed} failed)` : ''}`;

/** Counts calls by resource and verb. For most reads, this is all that happens. */
export class Summary {
  readonly #resources = new Map<string, Map<string, Count>>();

  count(info: RequestInfo, failed: boolean): void {
    const verbs = this.#verbsOf(info);
    let count = verbs.get(info.verb);
    if (!count) verbs.set(info.verb, (count = { calls: 0, failed: 0 }));
    count.calls++;
    if (failed) count.failed++;
  }

  print(logger: Logger): void {
    const rows = [...this.#resources]
      .map(([resource, verbs]) => ({ resource: printable(resource), verbs, ...total(verbs.values()) }))
      .toSorted((a, b) => b.calls - a.calls);
    if (rows.length === 0) return;
    const all = total(rows);
    logger.info(`summary of calls: ${formatCount(all)}`, { ...all });

    const printed = rows.slice(0, PRINTED_RESOURCES);
    const width = Math.max(...printed.map(({ resource }) => resource.length));
    for (const { resource, verbs, calls, failed } of printed) {
      const counts = [...verbs].map(([verb, count]) => `${verb || 'other'} ${formatCount(count)}`);
      logger.info(`  ${resource.padEnd(width)}  ${counts.join(', ')}`, { resource, calls, failed });
    }
    const rest = rows.slice(PRINTED_RESOURCES);
    if (rest.length > 0) logger.info(`  ${rest.length} more resources: ${formatCount(total(rest))}`);
  }

  #verbsOf(info: RequestInfo): Map<string, Count> {
    const known = this.#resources.get(info.resource ? qualifiedResource(info) : OTHER);
    if (known) return known;
    const hasRoom = info.resource && this.#resources.size < MAX_RESOURCES;
    const resource = hasRoom ? qualifiedResource(redactInfo(info, '')) : OTHER;
    const verbs = this.#resources.get(resource) ?? new Map<string, Count>();
    this.#resources.set(resource, verbs);
    return verbs;
  }
}
