import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect } from 'chai';
import { tapOutput } from '../../../src/base/processes/output.js';

describe('tapOutput', () => {
  it('hears both streams to their end', async () => {
    // Line ends, because this is passed on to the report.
    const child = spawn('/bin/sh', ['-c', 'echo; echo >&2; echo >&2']);
    const heard = { stdout: '', stderr: '' };
    const drain = tapOutput(child, (text, stream) => (heard[stream] += text));
    await once(child, 'exit');
    await drain();
    expect(heard).to.eql({ stdout: '\n', stderr: '\n\n' });
  });
});
