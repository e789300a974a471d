/** Streams and their consumer groups. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { registerDataType } from '../shared/registration.ts';
import { claimingCommands } from './commands/claiming.ts';
import { pendingCommands } from './commands/pending.ts';
import { rangeCommands } from './commands/ranges.ts';
import { createReadCommands } from './commands/reading.ts';
import { releasingCommands } from './commands/releasing.ts';
import { writingCommands } from './commands/writing.ts';
import { createXgroupCommand } from './commands/xgroup.ts';
import { xinfo } from './commands/xinfo.ts';
import { watchBlockLimits } from './settings.ts';
import { streamType } from './type.ts';

export function registerStreams(context: FeatureContext): void {
  const { commands, config, blocking } = context;
  registerDataType(context, streamType, watchBlockLimits(config));
  commands.add('stream', [...writingCommands, ...rangeCommands, ...createReadCommands(blocking)]);
  commands.add('stream', [createXgroupCommand(blocking), ...pendingCommands, ...claimingCommands, xinfo]);
  commands.replayOnly.add('stream', releasingCommands);
}
