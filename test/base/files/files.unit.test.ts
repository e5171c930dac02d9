import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { writeFileAtomically } from '../../../src/base/files/atomic.js';
import { readManifests } from '../../../src/base/files/manifests.js';
import { MIB, readTextFile } from '../../../src/base/files/text.js';
import { tempFolder } from '../../support/cleanup.js';
import { failureOf } from '../../support/far-end.js';

describe('reading text', () => {
  const kind = { noun: 'note', code: 'INVALID_FILE', maxBytes: MIB } as const;

  it('gives the same from UTF-8 and from UTF-16 with a byte order mark', async () => {
    const file = join(tempFolder(), 'note');
    await fc.assert(
      fc.asyncProperty(fc.string({ unit: 'grapheme' }), async (text) => {
        const wide = () => Buffer.from(`\uFEFF${text}`, 'utf16le');
        for (const bytes of [text, `\uFEFF${text}`, wide(), wide().swap16()]) {
          writeFileSync(file, bytes);
          expect(await readTextFile(file, kind)).to.equal(text);
        }
      }),
      { seed: 3, numRuns: 50 },
    );
  });

  it('takes a file at the limit, and refuses one more byte or a folder', async () => {
    const folder = tempFolder({ full: Buffer.alloc(MIB), over: Buffer.alloc(MIB + 1) });
    expect(await readTextFile(join(folder, 'full'), kind)).to.have.length(MIB);
    expect((await failureOf(readTextFile(join(folder, 'over'), kind))).message).to.include('limit of 1 MiB');
    expect((await failureOf(readTextFile(folder, kind))).message).to.match(
      /cannot read the note .*directory/,
    );
  });
});

describe('reading manifests', () => {
  it('opens folders, documents and lists, each file once, and skips what is hidden or has no kind', async () => {
    const folder = tempFolder({
      'a.yaml': 'kind: A\n---\n---\nresources: []\n---\nkind: List\nitems: [{kind: B}, {kind: C}]\n',
      'sub/d.JSON': '{"kind":"D"}',
      '.git/e.yaml': 'kind: E',
      'README.md': 'kind: F',
    });
    const found = await readManifests([folder, join(folder, 'a.yaml')]);
    expect(found.map(({ file, object }) => `${object.kind} ${basename(file)}`)).to.deep.equal([
      'A a.yaml',
      'B a.yaml',
      'C a.yaml',
      'D d.JSON',
    ]);
  });
});

describe('writing a file atomically', () => {
  it('puts a new file in place of the old, with its mode and no draft left', async () => {
    const folder = tempFolder({ file: 'old' });
    const file = join(folder, 'file');
    chmodSync(file, 0o600);
    const before = statSync(file);
    await writeFileAtomically(file, 'new');
    expect([readFileSync(file, 'utf8'), statSync(file).mode, readdirSync(folder)]).to.deep.equal([
      'new',
      before.mode,
      ['file'],
    ]);
    expect(statSync(file).ino).not.to.equal(before.ino);
  });

  it('keeps the permissions of a shared file, whatever the umask', async () => {
    const file = join(tempFolder({ file: 'old' }), 'file');
    chmodSync(file, 0o664);
    const umask = process.umask(0o077);
    await writeFileAtomically(file, 'new').finally(() => process.umask(umask));
    expect(statSync(file).mode & 0o777).to.equal(0o664);
    await writeFileAtomically(file, 'secret', 0o600);
    expect(statSync(file).mode & 0o777).to.equal(0o600);
  });
});
