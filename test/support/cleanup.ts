import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { CleanupStack } from '../../src/base/cleanup.js';

let testCleanup = new CleanupStack();
const runCleanup = new CleanupStack();
const folders: string[] = [];

/** Runs `step` when the current test ends. Not for `before` hooks: it would run after the first test. */
export function afterTest(step: () => unknown): void {
  testCleanup.defer(step);
}

export function closeAfterTest<T extends { close(): unknown }>(resource: T): T {
  return testCleanup.use(resource);
}

/** Runs `step` when every test has ended. */
export function afterRun(step: () => unknown): void {
  runCleanup.defer(step);
}

export async function endTest(): Promise<void> {
  const ending = testCleanup;
  testCleanup = new CleanupStack();
  await ending.close();
}

export function removeFolders(): void {
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
}

export const endRun = () => runCleanup.close().finally(removeFolders);

/** A new folder with the given files, removed after the run. Files that start with `#!` are executable. */
export function tempFolder(files: Record<string, string | Buffer> = {}): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'kdp-test-')));
  folders.push(folder);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: content.toString().startsWith('#!') ? 0o755 : 0o644 });
  }
  return folder;
}
