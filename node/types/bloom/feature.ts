/** Bloom filters. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { registerDataType } from '../shared/registration.ts';
import { addCommands } from './commands/add.ts';
import { chunkCommands } from './commands/chunks.ts';
import { queryCommands } from './commands/query.ts';
import { bloomType } from './type.ts';

export function registerBloom(context: FeatureContext): void {
  const { commands } = context;
  registerDataType(context, bloomType, undefined);
  commands.add('bloom', [...addCommands, ...queryCommands, ...chunkCommands]);
}
