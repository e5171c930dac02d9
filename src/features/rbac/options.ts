import type { OneOrMany } from '../../base/options/options.js';
import { type OptionsOf, path, paths } from '../../base/options/spec.js';

export const options = {
  rbacOut: path('Write the roles that cover the calls to this file', { neverEmpty: true }),
  rbacCheck: paths('Fail if the roles in this file, folder or chart do not cover the calls', {
    neverEmpty: true,
  }),
};

/** The others tell whose roles count, and where a chart is installed. */
export interface RbacOptions extends OptionsOf<typeof options> {
  readonly serviceAccount?: string | false | undefined;
  readonly as?: string | undefined;
  readonly asGroup?: OneOrMany | undefined;
  readonly deployment?: string | undefined;
  readonly namespace?: string | undefined;
}
