/** The grammar of Redis's newer commands: `KEYWORD count item...`, with options before or after it. */
import type { Args } from '../../protocol/args.ts';
import { ReplyError } from '../../protocol/errors.ts';

/** The items are the arguments from `first` up to, but not including, `end`. */
export interface CountedList {
  readonly first: number;
  readonly end: number;
}

/**
 * Parses the arguments from `firstIndex` on. `parseOption` receives the index of each option, and returns its argument
 * count. An item has `argsPerItem` arguments.
 */
export function findCountedList(
  args: Args,
  firstIndex: number,
  keyword: string,
  parseOption: (index: number) => number,
  argsPerItem = 1,
): CountedList {
  let list: CountedList | undefined;
  for (let index = firstIndex; index < args.count;) {
    if (!args.is(index, keyword) || index + 1 === args.count) {
      index += parseOption(index);
      continue;
    }
    const first = index + 2;
    index = first + argsPerItem * args.getInt(index + 1);
    if (index <= first || index > args.count) {
      throw new ReplyError(`ERR the count after ${keyword} must be positive and match the number of arguments`);
    }
    list = { first, end: index };
  }
  if (list === undefined) throw new ReplyError(`ERR the ${keyword} argument is missing`);
  return list;
}
