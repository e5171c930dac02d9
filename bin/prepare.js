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

const { build } = await import('esbuild');
const shared = { bundle: true, format: 'esm', target: 'es2023', logLevel: 'warning' };

await build({
  ...shared,
  entryPoints: ['index.html', 'main.ts', 'style.css'].map((file) => `src/inspector/page/${file}`),
  loader: { '.html': 'copy' },
  outdir: 'dist/page',
});

// They cost nothing at the start, and in a chunk of its own a CommonJS package loses its named exports.
const leaveLazyPackages = {
  name: 'leave-lazy-packages',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^[^.]/ }, ({ kind }) =>
      kind === 'dynamic-import' ? { external: true } : undefined,
    ),
};

// The command is bundled because loading several hundred modules was most of its start-up time.
await build({
  ...shared,
  entryPoints: ['src/cli/main.ts'],
  platform: 'node',
  splitting: true,
  minifyWhitespace: true,
  plugins: [leaveLazyPackages],
  alias: { 'string-width': './src/cli/help-width.ts' },
  // Bundled CommonJS packages still `require` Node's own modules.
  banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
  outdir: 'dist/command',
});
