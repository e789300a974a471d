/** Cleans up a test's resources when the test, or its suite, ends. */
import { rm } from 'node:fs/promises';
import { afterAll, onTestFinished } from 'vitest';
import { reservePorts } from '../../scripts/system/ports.ts';
import { createTempDir } from '../../scripts/system/temp-dir.ts';
import { waitUntil } from '../../scripts/system/wait-until.ts';

/** Registers a cleanup function. Cleanup functions run in reverse order of registration. */
export type Scope = (cleanup: () => void | Promise<void>) => void;

export const testScope: Scope = (cleanup) => onTestFinished(cleanup);

/** Returns a scope that ends with the enclosing file or `describe` block. Call it during test collection. */
export function suiteScope(): Scope {
  const cleanups: Parameters<Scope>[0][] = [];
  afterAll(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
  });
  return (cleanup) => void cleanups.push(cleanup);
}

/** Retries on ENOTEMPTY, because a node whose parent process was killed may still be writing to `dir`. */
export async function removeDir(dir: string): Promise<void> {
  const isRemoved = () =>
    rm(dir, { recursive: true, force: true }).then(
      () => true,
      (error) => (error.code === 'ENOTEMPTY' ? false : Promise.reject(error)),
    );
  await waitUntil(isRemoved, { description: `${dir} to be removed` });
}

export function createTestDir(scope = testScope): string {
  const dir = createTempDir('test');
  scope(() => removeDir(dir));
  return dir;
}

/** Reserves `count` consecutive ports and their cluster bus ports, and returns the first. */
export async function reservePort(count = 1, scope = testScope): Promise<number> {
  const { port, release } = await reservePorts(count);
  scope(release);
  return port;
}
