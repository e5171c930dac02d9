import { type OptionsOf, path, paths } from '../../options/spec.js';

export const options = {
  rbacOut: path('Write the roles that cover the calls to this file', { neverEmpty: true }),
  rbacCheck: paths('Fail if the roles in this file or folder do not cover the calls', { neverEmpty: true }),
};

export type RbacOptions = OptionsOf<typeof options>;
