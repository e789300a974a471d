import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Creates a directory named `slotkeep-<purpose>-...`, and returns its path with symbolic links resolved. */
export function createTempDir(purpose: string): string {
  return realpathSync(mkdtempSync(join(tmpdir(), `slotkeep-${purpose}-`)));
}

/** Retries, because a process that was just killed may still be writing to `dir`. */
export function removeTempDir(dir: string): void {
  rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
}
