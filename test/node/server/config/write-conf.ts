/** Configuration files for tests. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createTestDir } from '../../../support/index.ts';

/**
 * Writes `node.conf` and `otherFiles` to a new directory, and returns the path of `node.conf`. `DIR` in their content
 * is replaced with that directory.
 */
export function writeConf(content: string | Buffer, otherFiles: Record<string, string> = {}): string {
  const dir = createTestDir();
  for (const [name, data] of Object.entries({ 'node.conf': content, ...otherFiles })) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), typeof data === 'string' ? data.replaceAll('DIR', dir) : data);
  }
  return join(dir, 'node.conf');
}
