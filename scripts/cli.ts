#!/usr/bin/env node
/** The `slotkeep` command. `slotkeep server` bypasses yargs, because its arguments follow redis-server's syntax. */
import { enableCompileCache } from 'node:module';
import { join } from 'node:path';
import { disableInspectorSignal, ignoreSignal } from './system/signals.ts';

disableInspectorSignal();
// The compile cache shortens startup by about 10%. It holds executable code, so it is stored in the package and not in
// the shared temporary directory, where another user could write to it. Node skips it if the directory is read-only.
enableCompileCache(join(import.meta.dirname, '..', '.compile-cache'));
const args = process.argv.slice(2);
if (args[0] === 'server' && !['--help', '-h', '--version', '-v'].includes(args[1])) {
  ignoreSignal('SIGHUP');
  const { runServer } = await import('../node/server/main.ts');
  await runServer(args.slice(1));
} else {
  const { runCommandLine } = await import('./cli/command-line.ts');
  await runCommandLine(args);
}
