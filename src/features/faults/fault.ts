import { createHash } from 'node:crypto';
import type { Cluster } from '../../cluster/cluster.js';
import type { RequestInfo } from '../../kube/request-info.js';
import type { CheckedRule } from './rule.js';

/** A call as rules see it. */
export interface Candidate {
  readonly cluster: Cluster;
  readonly info: RequestInfo;
  /** A watch that stands in for a list. */
  readonly isList?: boolean;
}

/** One rule and how often it has struck. */
export class Fault {
  readonly rule: CheckedRule;
  fired = 0;
  #draws = 0;

  constructor(rule: CheckedRule) {
    this.rule = rule;
  }

  /** Both only make sense for a watch, unless the rule names another verb. */
  get endsWatches(): boolean {
    return !!this.rule.cut || (this.rule.status === 410 && (this.rule.verb ?? 'watch') === 'watch');
  }

  matches({ cluster, info, isList }: Candidate): boolean {
    const { rule } = this;
    const fits = (wanted: string | undefined, actual: string) => wanted === undefined || wanted === actual;
    return (
      fits(rule.context, cluster.context) &&
      (fits(this.endsWatches ? 'watch' : rule.verb, info.verb) || (rule.verb === 'list' && !!isList)) &&
      fits(rule.namespace, info.namespace) &&
      fits(rule.name, info.name) &&
      (rule.resource === undefined || cluster.names.isNamed(info, rule.resource))
    );
  }

  /** Decides for one matching call, and counts it. */
  strikes(): boolean {
    const { times = Infinity, probability = 1, seed = 1 } = this.rule;
    if (this.fired >= times) return false;
    const hash = createHash('sha256').update(`${seed}:${this.#draws++}`);
    const draw = hash.digest().readUInt32BE() / 2 ** 32;
    if (draw >= probability) return false;
    this.fired++;
    return true;
  }
}
