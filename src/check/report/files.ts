import { mkdir } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import { explain, invalidOption, KdevproxyError } from '../../base/errors.js';
import { checkWritable, writeFileAtomically } from '../../base/files/atomic.js';
import { htmlOf } from './html.js';
import { junitOf } from './junit.js';
import type { CheckReport } from './report.js';

type Render = (report: CheckReport, replayOf: (id: string) => string) => string;

const FORMATS = new Map<string, Render>([
  ['.json', (report) => `${JSON.stringify(report, undefined, 2)}\n`],
  ['.xml', junitOf],
  ['.html', htmlOf],
]);

const formatOf = (path: string) => FORMATS.get(extname(path).toLowerCase());

/** Before the check, which may take minutes. */
export async function prepareReportFiles(paths: readonly string[]): Promise<void> {
  const unknown = paths.find((path) => !formatOf(path));
  if (unknown)
    throw invalidOption(
      `--report ${unknown} has no ending that names a format`,
      'End it in .json, .xml or .html.',
    );
  for (const path of paths) {
    await mkdir(dirname(path), { recursive: true }).catch((cause: unknown) => {
      throw new KdevproxyError('INVALID_FILE', `cannot write ${path}: ${explain(cause)}`, {
        hint: 'Give --report another path.',
        cause,
      });
    });
    await checkWritable(path);
  }
}

export async function writeReportFiles(
  paths: readonly string[],
  ...given: Parameters<Render>
): Promise<void> {
  for (const path of paths) await writeFileAtomically(path, formatOf(path)!(...given));
}
