import * as v from 'valibot';
import { amount, formOf, type OptionsOf, paths, Texts, texts, toggle } from '../../base/options/spec.js';

export const DEFAULT_DEBOUNCE_MS = 200;

const watch = paths('Also watch this file or folder; --no-watch watches nothing', { onByDefault: true });

export const WATCH_OPTIONS = {
  /** Paths to watch beside the operator's own, or `false` to watch nothing. */
  watch: {
    ...watch,
    form: formOf(v.union([Texts, v.boolean()]), 'a path, a list of paths, or false', watch.form.jsonSchema),
  },
  /** Patterns as in `.gitignore`. */
  ignore: texts('Do not restart for files that match this .gitignore pattern'),
  poll: toggle('Poll for changes, for mounted folders'),
  /** Milliseconds. */
  debounce: amount(
    `Quiet milliseconds to wait after a save (${DEFAULT_DEBOUNCE_MS}, only while files keep changing)`,
  ),
};

export type WatchOptions = OptionsOf<typeof WATCH_OPTIONS>;
