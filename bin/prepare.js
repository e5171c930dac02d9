// Makes a checkout runnable: installs the dependencies if they are missing, then builds dist/.
import { spawnSync } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

function run(command, ...args) {
  // Output goes to stderr because `npm pack` prints its result on stdout.
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

if (!existsSync('node_modules/typescript')) {
  // `npm install -g <git url>` hands its own settings down to this script.
  run('npm', 'ci', '--ignore-scripts', '--include=dev', '--global=false', '--dry-run=false', '--prefix=.');
}

rmSync('dist', { recursive: true, force: true });
run('node_modules/.bin/tsc');

const page = ['index.html', 'main.ts', 'style.css'].map((file) => `src/inspector/page/${file}`);
const flags = ['--bundle', '--format=esm', '--target=es2023', '--loader:.html=copy', '--log-level=warning'];
run('node_modules/.bin/esbuild', ...page, ...flags, '--outdir=dist/page');
