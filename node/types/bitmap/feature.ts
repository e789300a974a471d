/** Bitmaps. */

import type { FeatureContext } from '../../execution/feature-context.ts';
import { bitfieldCommands } from './commands/bitfield.ts';
import { bitop } from './commands/bitop.ts';
import { bitCommands } from './commands/bits.ts';
import { extendedBitmapCommands } from './commands/extended-bitop.ts';

export function registerBitmaps({ commands }: FeatureContext): void {
  commands.add('bitmap', [...bitCommands, bitop, ...bitfieldCommands]);
  commands.replayOnly.add('bitmap', extendedBitmapCommands);
}
