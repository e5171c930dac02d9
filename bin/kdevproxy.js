#!/bin/sh
// 2>/dev/null; exec node -- "$0" "$@"
// The line above is for sh. Its `--` keeps Node from taking our `--env-file` flag for its own, and BusyBox's env
// has no -S to pass that on.
// This file is CommonJS because starting Node's ESM loader takes longer than all that happens here.
const { readFileSync } = require('node:fs');
const { pathToFileURL } = require('node:url');
const { Script } = require('node:vm');

if (process.platform === 'win32') {
  console.error('kdevproxy does not run on Windows itself. Install and run it inside WSL: `wsl --install`.');
  process.exit(1);
}

// prepare.mjs makes both files. Another release of Node passes over the bytecode and compiles the source.
const filename = require.resolve('../dist/command/bundle.js');
const cachedData = readFileSync(`${filename}.bytecode`);
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData });
const { main } = script.runInThisContext()(require, pathToFileURL(filename).href);

void main(process.argv.slice(2));
