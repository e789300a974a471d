/** Finds the arguments whose positions COMMAND does not describe. */
import type { Args } from '../../node/protocol/args.ts';
import type { PushCommand } from '../../node/protocol/pop-restore.ts';

/** The conditions of EXEC, with the number of arguments that each takes. The first argument is a key. */
const EXEC_CONDITIONS = new Map(Object.entries({ IFEQ: 2, IFNE: 2, NX: 1, XX: 1 }));

/** Returns the key indexes of EXEC's conditions. Stops at an unknown condition, which the server then validates. */
export function findExecConditionKeys(args: Args): number[] {
  const indexes: number[] = [];
  for (let index = 1; index + 1 < args.count;) {
    const argumentCount = EXEC_CONDITIONS.get(args.getKeyword(index));
    if (argumentCount === undefined) break;
    indexes.push(index + 1);
    index += 1 + argumentCount;
  }
  return indexes;
}

/** For XREAD and XREADGROUP: returns the argument indexes of the value of BLOCK, if any, and of the first key. */
export function parseStreamRead(args: Args): { timeoutIndex: number | undefined; firstKeyIndex: number } {
  let timeoutIndex: number | undefined;
  let index = 1;
  // A group or a consumer may be named like an option.
  for (; index < args.count && !args.is(index, 'STREAMS'); index += args.is(index, 'GROUP') ? 3 : 1) {
    if (args.is(index, 'BLOCK') && index + 1 < args.count) timeoutIndex = index + 1;
  }
  return { timeoutIndex, firstKeyIndex: index + 1 };
}

/** Returns the argument indexes of the keys of XREAD or XREADGROUP. Their ids follow in the same order. */
export function findStreamKeys(args: Args): number[] {
  const { firstKeyIndex } = parseStreamRead(args);
  return Array.from({ length: (args.count - firstKeyIndex) >> 1 }, (_, i) => firstKeyIndex + i);
}

/** Returns the push that undoes a BLMPOP, which depends on its LEFT or RIGHT argument. */
export function getBlmpopPushCommand(args: Args): PushCommand {
  const sideIndex = 3 + Number(args.getExcerpt(2));
  return sideIndex < args.count && args.is(sideIndex, 'LEFT') ? 'LPUSH' : 'RPUSH';
}
