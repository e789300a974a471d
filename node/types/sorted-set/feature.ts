/** Sorted sets. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { registerDataType } from '../shared/registration.ts';
import { addCommands } from './commands/add.ts';
import { algebraCommands } from './commands/algebra.ts';
import { memberCommands } from './commands/members.ts';
import { memberMoveCommands } from './commands/move.ts';
import { createPopCommands } from './commands/pop.ts';
import { rangeCommands } from './commands/ranges.ts';
import { samplingCommands } from './commands/sampling.ts';
import { watchSortedSetLimits } from './settings.ts';
import { sortedSetType } from './type.ts';

export function registerSortedSets(context: FeatureContext): void {
  const { commands, config, blocking } = context;
  registerDataType(context, sortedSetType, watchSortedSetLimits(config));
  commands.add('sorted-set', [
    ...addCommands,
    ...memberCommands,
    ...rangeCommands,
    ...createPopCommands(blocking),
    ...algebraCommands,
    ...samplingCommands,
  ]);
  commands.replayOnly.add('sorted-set', memberMoveCommands);
}
