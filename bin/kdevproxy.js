#!/usr/bin/env -S node --
// The `--` above keeps Node from taking our `--env-file` flag for its own.
import { main } from '../dist/command/main.js';

await main(process.argv.slice(2));
