// Loaded into the process under test. On SIGUSR2 it collects garbage and prints what the process holds.
import { readdirSync } from 'node:fs';

const MB = 1024 * 1024;

// The system's own peak, maxRSS, starts at that of the parent process.
let peak = 0;
setInterval(() => (peak = Math.max(peak, process.memoryUsage.rss())), 20).unref();

process.on('SIGUSR2', () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  const { userCPUTime, systemCPUTime } = process.resourceUsage();
  const usage = {
    heldMb: (heapUsed + external) / MB,
    residentMb: rss / MB,
    peakMb: peak / MB,
    cpuMs: (userCPUTime + systemCPUTime) / 1000,
    files: readdirSync('/dev/fd').length,
  };
  console.log(`usage ${JSON.stringify(usage)}`);
});
