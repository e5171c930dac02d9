#!/usr/bin/env -S node --
// The `--` above keeps Node from taking our `--env-file` flag for its own.
// This file is CommonJS because starting Node's ESM loader takes longer than all that happens here.
const { readFileSync } = require('node:fs');
const { pathToFileURL } = require('node:url');
const { Script } = require('node:vm');

// prepare.mjs makes both files. Another release of Node passes over the bytecode and compiles the source.
const filename = require.resolve('../dist/command/bundle.js');
const cachedData = readFileSync(`${filename}.bytecode`);
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData });
const { main } = script.runInThisContext()(require, pathToFileURL(filename).href);

void main(process.argv.slice(2));
