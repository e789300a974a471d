/** Tests start the built command, so dist/ must match the source. */
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { PROJECT_DIR } from '../../scripts/system/paths.ts';

export function setup(): void {
  execFileSync(process.execPath, [join(PROJECT_DIR, 'scripts', 'build.mjs'), '--if-stale'], { stdio: 'inherit' });
}
