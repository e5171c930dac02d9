import * as v from 'valibot';
import type { OneOrMany } from '../../base/options/options.js';
import {
  formOf,
  JSON_TEXT,
  jsonMapping,
  jsonOneOrMany,
  type OptionsOf,
  texts,
} from '../../base/options/spec.js';
import type { Active, Run } from '../feature.js';
import { Faults } from './faults.js';
import type { ActiveFault, FaultRule } from './rule.js';

export type { ActiveFault, FaultRule } from './rule.js';

// What a rule says is checked when it is added, with better messages.
const Rule = v.union([v.string(), v.record(v.string(), v.unknown())]);

const options = {
  fault: {
    ...texts("Inject a failure: 'status=409,verb=update,resource=configmaps,times=1'"),
    form: formOf<OneOrMany<FaultRule | string>>(
      v.custom((value) => v.is(v.union([v.array(Rule), Rule]), value)),
      'a rule or a list of rules',
      jsonOneOrMany({ anyOf: [JSON_TEXT, jsonMapping(JSON_TEXT)] }),
    ),
  },
};

/** @internal */
export interface ActiveFaults extends Active {
  readonly addFault: (rule: FaultRule | string) => ActiveFault;
}

/** Always on, because a test may add a fault at any time. */
async function prepare({ fault }: OptionsOf<typeof options>, { logger }: Run): Promise<ActiveFaults> {
  const all = new Faults(fault, logger);
  return {
    attach: async (cluster, clusters) => all.layer(cluster, clusters),
    finish: async () => all.close(),
    addFault: (rule) => all.add(rule),
  };
}

/** @internal */
export const faults = { group: 'Faults', options, prepare };
