/** `slotkeep down`. */
import { resolve } from 'node:path';
import type { CommandModule } from 'yargs';
import { FILE_OPTION } from '../access-options.ts';

export const down: CommandModule<object, { file?: string; dataDir?: string }> = {
  command: 'down',
  describe: 'Stop the local cluster. Its data directory stays',
  builder: (yargs) =>
    yargs
      .option('file', FILE_OPTION)
      .option('data-dir', { type: 'string', requiresArg: true, describe: "The cluster's directory, instead of a file" })
      .conflicts('file', 'data-dir')
      .example('$0 down', 'Stop what `slotkeep up` started here'),
  async handler({ file, dataDir }) {
    const dir = resolve(dataDir ?? (await import('../../launcher/cluster-file.ts')).readDataDir(file));
    const wasRunning = await (await import('../../launcher/control-socket.ts')).requestStop(dir);
    console.log(wasRunning ? `Stopped the cluster in ${dir}.` : `No cluster is running in ${dir}.`);
  },
};
