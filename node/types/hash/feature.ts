/** Hashes. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { registerDataType } from '../shared/registration.ts';
import { hashCommands } from './commands/index.ts';
import { watchHashLimits } from './settings.ts';
import { hashType } from './type.ts';

export function registerHashes(context: FeatureContext): void {
  const { commands, config } = context;
  registerDataType(context, hashType, watchHashLimits(config));
  commands.add('hash', hashCommands);
}
