/** Lists. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { registerDataType } from '../shared/registration.ts';
import { editCommands } from './commands/edit.ts';
import { createMoveCommands, lmovem } from './commands/move.ts';
import { createPopCommands } from './commands/pop.ts';
import { pushCommands } from './commands/push.ts';
import { readCommands } from './commands/read.ts';
import { watchListLimits } from './settings.ts';
import { listType } from './type.ts';

export function registerLists(context: FeatureContext): void {
  const { blocking, commands, config } = context;
  registerDataType(context, listType, watchListLimits(config));
  commands.add('list', [
    ...pushCommands,
    ...createPopCommands(blocking),
    ...createMoveCommands(blocking),
    ...readCommands,
    ...editCommands,
  ]);
  commands.replayOnly.add('list', [lmovem]);
}
