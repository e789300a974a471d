/** The string commands. */
import { counterCommands } from './counters.ts';
import { getCommands } from './get.ts';
import { lcs } from './lcs.ts';
import { multiKeyCommands } from './multi-key.ts';
import { rangeCommands } from './ranges.ts';
import { setCommands } from './set.ts';

export const stringCommands = [
  ...getCommands,
  ...setCommands,
  ...multiKeyCommands,
  ...counterCommands,
  ...rangeCommands,
  lcs,
];
