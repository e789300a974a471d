/** Sets. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { registerDataType } from '../shared/registration.ts';
import { algebraCommands } from './commands/algebra.ts';
import { memberCommands } from './commands/members.ts';
import { watchSetLimits } from './settings.ts';
import { setType } from './type.ts';

export function registerSets(context: FeatureContext): void {
  const { commands, config } = context;
  registerDataType(context, setType, watchSetLimits(config));
  commands.add('set', [...memberCommands, ...algebraCommands]);
}
