/** `npm run simulate`: bundles the simulator into a temporary directory, and runs it with this command's arguments. */
import { spawnSync } from 'node:child_process';
import { mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bundleSimulator, V8_FLAGS } from './bundle.ts';

using directory = mkdtempDisposableSync(join(tmpdir(), 'slotkeep-simulator-'));
const args = [...V8_FLAGS, await bundleSimulator(directory.path), ...process.argv.slice(2)];
process.exitCode = spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1;
