import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // npm test runs the tests that have neither tag. Of those, only test/commands.test.ts starts a database.
    tags: [
      { name: 'integration', description: 'Starts a database.' },
      { name: 'slow', description: 'Kills runs, installs the package, opens a browser or runs the manual.' },
    ],
    globalSetup: ['test/support/cache.ts', 'test/support/server.ts'],
    // Files share a process, and with it the embedded engine's slow first start.
    isolate: false,
    maxWorkers: 2,
    // Probing makes many short-lived objects, which a larger young generation collects less often.
    execArgv: ['--max-semi-space-size=64'],
    // The cache orders files by their last duration, which one tier gives wrongly for the next. Without it, the largest go first.
    cache: false,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
