import { amount, type OptionsOf, paths, text, texts } from '../base/options/spec.js';

const [neverEmpty, narrows] = [true, true];

/** They stand here, beneath `check/`, so that kdevproxy.yaml and its schema know them. */
export const CHECK_OPTIONS = {
  step: texts('A manifest file to apply, or else a shell command', { neverEmpty, narrows }),
  pattern: texts('What to try: crash, error, lag or stale (all)', { neverEmpty, narrows }),
  jobs: amount('How many trials run at once (four for each core, up to 8)'),
  budget: text('A limit on the whole check, such as 10m', { neverEmpty }),
  shard: text('Run only this share of the trials, such as 2/8', { neverEmpty }),
  patience: text('How long a quiet operator may take to put things right, such as 90s', { neverEmpty }),
  ignoreField: texts('KIND:PATH of a field that may differ, or a whole KIND', { neverEmpty }),
  replay: text("Run one finding's trial again", { neverEmpty }),
  report: paths('Write a report: .json, .xml (JUnit) or .html', { neverEmpty }),
};

export type CheckSettings = OptionsOf<typeof CHECK_OPTIONS>;

/** The headings of the options that `check` takes. */
export const CHECK_GROUPS = [
  'Check',
  'Runner',
  'Environment',
  'Target',
  'Sandbox',
  'Manifests',
  'Network',
  'In place of a pod',
  'Identity',
  'Calls',
];
