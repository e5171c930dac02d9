import { stat } from 'node:fs/promises';
import * as v from 'valibot';
import { KdevproxyError } from '../../base/errors.js';
import { writeFileAtomically } from '../../base/files/atomic.js';
import { readTextFile } from '../../base/files/text.js';
import { setInYaml } from '../../base/files/yaml-edit.js';
import { parseYaml } from '../../base/files/yaml.js';
import { KUBECONFIG_FILE } from './load.js';
import type { EntryPlace } from './remote.js';

const WithUsers = v.object({ users: v.array(v.nullable(v.looseObject({ name: v.optional(v.unknown()) }))) });

const holding = (refreshToken: string) =>
  v.object({
    user: v.object({
      'auth-provider': v.object({ config: v.object({ 'refresh-token': v.literal(refreshToken) }) }),
    }),
  });

/** Saves refreshed OIDC tokens, unless the entry no longer has the refresh token that `replaces` names. */
export async function saveOidcTokens(
  user: EntryPlace,
  replaces: string,
  tokens: Readonly<Record<'id-token' | 'refresh-token', string>>,
): Promise<void> {
  const changed = () =>
    new KdevproxyError(
      'INVALID_KUBECONFIG',
      `the user "${user.name}" in ${user.file} cannot be updated in place`,
    );
  // A pipe, as in `--kubeconfig <(...)`, has been read and is gone.
  if (!(await stat(user.file).catch(() => undefined))?.isFile()) throw changed();
  let text = await readTextFile(user.file, KUBECONFIG_FILE);
  const [content] = parseYaml(text, user.file, KUBECONFIG_FILE);
  const users = v.is(WithUsers, content) ? content.users : [];
  const index = users.findIndex((entry) => String(entry?.name) === user.name);
  if (!v.is(holding(replaces), users[index])) throw changed();
  const config = ['users', index, 'user', 'auth-provider', 'config'];
  for (const [key, value] of Object.entries(tokens))
    text = setInYaml(text, [...config, key], value, user.file, KUBECONFIG_FILE);
  await writeFileAtomically(user.file, text);
}
