// Makes a checkout runnable: installs the dependencies if they are missing, then builds dist/.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Script } from 'node:vm';

if (process.platform === 'win32') {
  console.error('kdevproxy does not run on Windows itself. Install and run it inside WSL: `wsl --install`.');
  process.exit(1);
}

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
const shared = { bundle: true, target: 'es2023', logLevel: 'warning' };

await build({
  ...shared,
  entryPoints: ['index.html', 'main.ts', 'style.css'].map((file) => `src/observe/page/browser/${file}`),
  format: 'esm',
  loader: { '.html': 'copy' },
  outdir: 'dist/page',
});

// Node takes most of an import's time to find and link modules, so the library is a few chunks. They lie as deep in
// dist/ as the modules that find files from their own place.
await build({
  ...shared,
  entryPoints: ['src/index.ts'],
  platform: 'node',
  format: 'esm',
  splitting: true,
  packages: 'external',
  outdir: 'dist/library',
});
writeFileSync('dist/index.js', "export * from './library/index.js';\n");

// Loading and compiling hundreds of modules was most of the command's start-up time. So it is one file,
// in the shape of a function for bin/kdevproxy.js to call, with V8's bytecode beside it.
const bundle = 'dist/command/bundle.js';
await build({
  ...shared,
  entryPoints: ['src/cli/bundle.ts'],
  platform: 'node',
  format: 'iife',
  globalName: 'command',
  banner: { js: '(function (require, bundleUrl) { "use strict";' },
  footer: { js: 'return command; })' },
  // Outside production, winston loads a debugging package of its own.
  define: { 'import.meta.url': 'bundleUrl', 'process.env.NODE_ENV': '"production"' },
  supported: { 'dynamic-import': false },
  minify: true,
  // Large and seldom needed.
  external: ['@kubernetes/client-node', 'send', 'tar', 'undici'],
  alias: { 'string-width': './src/cli/help-width.ts' },
  outfile: bundle,
});

const script = new Script(readFileSync(bundle, 'utf8'), { filename: 'kdevproxy' });
await script
  .runInThisContext()(createRequire(import.meta.url), new URL(`../${bundle}`, import.meta.url).href)
  .rehearse(resolve('fixtures/operator'));
writeFileSync(`${bundle}.bytecode`, script.createCachedData());
