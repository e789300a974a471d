/** Paths in this package. They are the same when the code runs from dist/ and, in tests, from source. */
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

export const PACKAGE_JSON = createRequire(import.meta.url).resolve('slotkeep/package.json');
export const PROJECT_DIR = dirname(PACKAGE_JSON);
export const CLI_PATH = join(PROJECT_DIR, 'dist', 'scripts', 'cli.js');

/** The program and arguments that run `slotkeep`. */
export const CLI_COMMAND: readonly string[] = [process.execPath, CLI_PATH];
