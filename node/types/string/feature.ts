/** Strings. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { PROTO_MAX_BULK_LEN } from '../../execution/shared-settings.ts';
import { registerDataType } from '../shared/registration.ts';
import { delex } from './commands/get.ts';
import { stringCommands } from './commands/index.ts';
import { stringType } from './type.ts';

export function registerStrings(context: FeatureContext): void {
  const { commands, config } = context;
  registerDataType(context, stringType, config.get(PROTO_MAX_BULK_LEN));
  commands.add('string', stringCommands);
  commands.replayOnly.add('string', [delex]);
}
