/** Registers CONFIG. */
import { CommandStats } from '../../execution/command.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { createConfigCommand } from './command.ts';

export function registerConfig({ commands, config, events, logger, stats }: FeatureContext): void {
  const resetStats = () => {
    stats.reset();
    for (const command of commands.listAll()) command.stats = new CommandStats();
    events.emit('resetStats');
  };
  commands.add('server', [createConfigCommand(config, { resetStats, warn: (notice) => logger.warn(notice) })]);
}
