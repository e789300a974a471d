/**
 * The help text of `slotkeep server`. cli.ts runs the node itself, because its arguments follow redis-server's syntax.
 */
import type { CommandModule } from 'yargs';
import { UserError } from '../../terminal/user-error.ts';

export const server: CommandModule = {
  command: 'server',
  describe: 'Run one node',
  builder: (yargs) =>
    yargs
      .usage(
        '$0 server [file.conf] [--name value ...]\n\nRun one node. Settings have the names and values of redis.conf.',
      )
      .example('$0 server --port 6380 --dir data', 'A node on port 6380 that keeps its files in ./data')
      .example('$0 server redis.conf --cluster-enabled yes', 'From a file; a flag overrides it'),
  handler() {
    throw new UserError('Put "server" first: slotkeep server [file.conf] [--name value ...]');
  },
};
