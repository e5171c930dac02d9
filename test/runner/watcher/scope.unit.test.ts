import { resolve } from 'node:path';
import { expect } from 'chai';
import { describeScope, watchScopeOf } from '../../../src/runner/watcher/scope.js';

describe('the list of what is watched', () => {
  it('leaves out what lies in a folder that is watched whole', () => {
    const only = /\.yaml$/;
    const roots = [
      { path: resolve('op') },
      { path: resolve('op/config/crd'), only },
      { path: resolve('op'), only },
      { path: resolve('op.env') },
      { path: resolve('.'), only },
      { path: resolve('lib'), only },
      { path: resolve('lib/data.json') },
    ];
    expect(describeScope(watchScopeOf(roots, []))).to.equal(
      'op, op.env, source files in ., lib, lib/data.json',
    );
    expect(describeScope(watchScopeOf([{ path: resolve('.') }, { path: resolve('.'), only }], []))).to.equal(
      '.',
    );
  });
});
