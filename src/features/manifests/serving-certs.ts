import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { listOf } from '../../base/options/options.js';
import type { Environment } from '../../base/processes/programs.js';
import type { Run } from '../feature.js';

/** Where controller-runtime looks, under TMPDIR. */
const CERT_FOLDER = 'k8s-webhook-server/serving-certs';

export interface ServingCerts {
  /** Leads the child to them. */
  readonly env: Environment;
  /** In PEM, if we made them. */
  readonly ca?: string;
  /** Where they are, if we made them. */
  readonly folder?: string;
}

/**
 * The child gets a TMPDIR of its own, so the user's certificates are never touched and two runs do
 * not meet. Outside the sandbox the user's own are kept in use: the cluster may already trust them.
 * `relayHost` is the name by which the cluster calls, with `--intercept`.
 */
export async function provideServingCerts(run: Run, relayHost?: string): Promise<ServingCerts> {
  const { isSandbox, logger, workspace } = run;
  const env = await run.userEnvironment();
  const usual = join(env['TMPDIR'] || '/tmp', CERT_FOLDER);
  if (!isSandbox && !relayHost && ['tls.crt', 'tls.key'].every((name) => existsSync(join(usual, name)))) {
    logger.info(`using your webhook certificates in ${usual}`);
    return { env: {} };
  }
  const { localServingFiles } = await import('../../base/pki/authority.js');
  const files = await localServingFiles('kdevproxy webhooks', listOf(relayHost));
  const folder = workspace.folder('tmp');
  const certs = join(folder, CERT_FOLDER);
  await mkdir(certs, { recursive: true });
  for (const [name, pem] of Object.entries(files)) {
    await writeFile(join(certs, name), pem, { mode: 0o600 });
  }
  logger.info(`webhook certificates are in ${certs}, under the operator's own TMPDIR`);
  return { env: { TMPDIR: folder }, ca: files['ca.crt'], folder: certs };
}
