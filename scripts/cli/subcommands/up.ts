/** `slotkeep up`. */
import type { CommandModule } from 'yargs';
import { UserError } from '../../terminal/user-error.ts';
import { FILE_OPTION } from '../access-options.ts';

export const up: CommandModule<object, { file?: string; detach: boolean }> = {
  command: 'up',
  describe: 'Start a local cluster, as cluster.yml describes it',
  builder: (yargs) =>
    yargs
      .option('file', FILE_OPTION)
      .option('detach', { alias: 'd', type: 'boolean', default: false, describe: 'Return once the cluster is ready' })
      .example('$0 up', 'Three primaries and three replicas on ports 7001 to 7006')
      .example('$0 up --detach -f test.yml', 'A cluster in the background, for a script'),
  async handler({ file, detach }) {
    const { plan, notices } = (await import('../../launcher/cluster-file.ts')).readClusterFile(file);
    if (process.env.SLOTKEEP_PASSWORD !== undefined && !plan.settings.requirepass) {
      throw new UserError(
        `SLOTKEEP_PASSWORD is set, but the cluster would have no password. Add "password: { env: SLOTKEEP_PASSWORD }" to ${plan.file}, or unset the variable.`,
      );
    }
    for (const notice of notices) console.error(notice);
    if (detach) await (await import('../../launcher/detach.ts')).runDetached(plan);
    else await (await import('../../launcher/foreground.ts')).runInForeground(plan);
  },
};
