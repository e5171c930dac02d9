import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { Contents } from '../../../src/runner/watcher/contents.js';
import { tempFolder } from '../../support/cleanup.js';

describe('a file that is written during builds', () => {
  /** Each build is the contents that the file has in turn. Gives whether each ended with a change. */
  async function verdicts(...builds: string[][]) {
    const path = join(tempFolder({ file: 'old' }), 'file');
    const contents = new Contents();
    await contents.changedAmong([path]);
    const changes: boolean[] = [];
    for (const versions of builds) {
      for (const version of versions) {
        writeFileSync(path, version);
        await contents.noteDuringBuild([path]);
      }
      changes.push((await contents.changedDuringBuild()).includes(path));
    }
    return changes;
  }

  it('has changed whenever it ends up different', async () => {
    expect(await verdicts(['new'], ['newer'], [''], [])).to.eql([true, true, true, false]);
  });

  it('has not changed when it was only emptied and filled again', async () => {
    expect(await verdicts(['', 'old'])).to.eql([false]);
  });

  it('has changed when a save was undone, unless that happens in each build', async () => {
    const detour = ['other', 'old'];
    expect(await verdicts(detour, detour, detour, [], detour)).to.eql([true, false, false, false, true]);
  });
});
