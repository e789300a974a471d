/** HyperLogLogs. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { createCountingCommands } from './commands/counting.ts';
import { createDebugCommands } from './commands/debug.ts';
import { HLL_SPARSE_MAX_BYTES } from './settings.ts';

export function registerHyperLogLog({ commands, config }: FeatureContext): void {
  const maxSparseBytes = config.get(HLL_SPARSE_MAX_BYTES);
  commands.add('hyperloglog', [...createCountingCommands(maxSparseBytes), ...createDebugCommands(maxSparseBytes)]);
}
