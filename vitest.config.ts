import { defineConfig } from 'vitest/config';

const UNIT_TESTS = 'test/**/*.unit.test.ts';
const globalSetup = 'test/support/global-setup.ts';

export default defineConfig({
  test: {
    setupFiles: 'test/support/fixed-hash-secret.ts',
    // Most tests start servers, which need cores of their own.
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // A condition that holds ends the wait, so only a failure costs this long.
    expect: { poll: { timeout: 20_000 } },
    projects: [
      { extends: true, test: { name: 'unit', include: [UNIT_TESTS] } },
      {
        extends: true,
        test: { name: 'main', globalSetup, include: ['test/**/*.test.ts'], exclude: [UNIT_TESTS, 'test/interop/**'] },
      },
      { extends: true, test: { name: 'interop', globalSetup, include: ['test/interop/**/*.test.ts'] } },
    ],
  },
});
