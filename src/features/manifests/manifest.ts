import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import type { Manifest } from '../../base/files/manifests.js';
import { bodyLimitHint } from '../../cluster/rancher/answers.js';

const Named = v.object({ metadata: v.object({ name: v.string() }) });

export function nameOf({ object }: Manifest): string | undefined {
  return v.is(Named, object) ? object.metadata.name : undefined;
}

/** Other kinds are passed over in silence, so one that is only misspelt has to be caught. */
export function misspeltKind({ file, object }: Manifest, right: string): KdevproxyError {
  return new KdevproxyError('INVALID_FILE', `${file} has the unknown kind ${JSON.stringify(object.kind)}`, {
    hint: `Write ${right}.`,
  });
}

/** The error again, as a mistake in that file. */
export function inFile(file: string, cause: unknown): unknown {
  if (!(cause instanceof KdevproxyError)) return cause;
  const hint = bodyLimitHint(cause) ?? cause.hint ?? 'Correct the file and try again.';
  return new KdevproxyError('INVALID_FILE', `${file}: ${cause.message}`, { hint, cause });
}

/** A misspelt key also makes the right one missing, and is the more useful of the two to hear of. */
export function invalidManifest(
  file: string,
  noun: string,
  issues: readonly [v.BaseIssue<unknown>, ...v.BaseIssue<unknown>[]],
  hint: string,
): KdevproxyError {
  const unknown = issues.find(({ expected }) => expected === 'never');
  const issue = unknown ?? issues[0];
  const fault =
    issue.input === undefined ? 'is missing' : `should be ${issue.expected ?? `a valid ${issue.type}`}`;
  const problem = `${v.getDotPath(issue)} ${unknown ? 'is an unknown field' : fault}`;
  return new KdevproxyError('INVALID_FILE', `${file} has an invalid ${noun}: ${problem}`, { hint });
}
