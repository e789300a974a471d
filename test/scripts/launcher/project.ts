/** A project directory in which to run `slotkeep up`. */
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { CLI_PATH } from '../../../scripts/system/paths.ts';
import { createTestDir, reservePort } from '../../support/index.ts';

/** Creates a directory with a cluster.yml on free ports. A cluster running in it is stopped when the test ends. */
export async function createProject(text: string) {
  const dir = createTestDir();
  const port = await reservePort(7);
  const writeClusterFile = (lines: string, basePort = port) =>
    writeFileSync(join(dir, 'cluster.yml'), `base-port: ${basePort}\n${lines}\nrouter-port: ${port + 6}`);
  writeClusterFile(text);
  onTestFinished(() => void execFileSync(process.execPath, [CLI_PATH, 'down', '--data-dir', join(dir, '.slotkeep')]));
  return { dir, port, writeClusterFile };
}
