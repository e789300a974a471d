/** The commands that work on keys of any type, and on entire databases. */

import { defineCommand } from '../execution/command.ts';
import type { FeatureContext } from '../execution/feature-context.ts';
import { CLUSTER_ENABLED } from '../execution/shared-settings.ts';
import { databaseCommands, select } from './databases.ts';
import { existenceCommands } from './existence.ts';
import { expiryCommands } from './expiry.ts';
import { listingCommands, scanSpec } from './listing.ts';
import { object } from './object.ts';
import { restoreAsking, serializationCommands, skipChecksumValidation } from './serialization.ts';
import { sortCommands } from './sort/sort.ts';
import { moveWithReplace, transferCommands } from './transfer.ts';

export function registerKeys({ commands, config, debugCommands }: FeatureContext): void {
  commands.add('generic', [...existenceCommands, ...expiryCommands, ...transferCommands, ...listingCommands, object]);
  // A cluster node declares a SCAN that can be routed.
  if (!config.get(CLUSTER_ENABLED).value) commands.add('generic', [defineCommand(scanSpec)]);
  commands.add('generic', [...sortCommands, ...serializationCommands]);
  commands.add('server', [...databaseCommands, restoreAsking]);
  commands.add('connection', [select]);
  commands.replayOnly.add('generic', [moveWithReplace]);
  debugCommands.push(skipChecksumValidation);
}
