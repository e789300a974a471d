/** The arguments that LMPOP, ZMPOP and their blocking forms share: `numkeys key [key ...] end [COUNT count]`. */
import type { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { INT64_MAX } from '../../protocol/numbers.ts';

export const BAD_KEY_COUNT = new ReplyError('ERR numkeys should be greater than 0');
export const BAD_COUNT = new ReplyError('ERR count should be greater than 0');

export interface MultiPop<End> {
  /** The argument index of the first key. */
  firstKey: number;
  keyCount: number;
  end: End;
  count: number;
}

/** `parseEnd` parses LEFT or RIGHT, or MIN or MAX, and throws for anything else. */
export function parseMultiPop<End>(
  args: Args,
  keyCountIndex: number,
  parseEnd: (args: Args, index: number) => End,
): MultiPop<End> {
  const keyCount = args.getIntInRange(keyCountIndex, 1, INT64_MAX, BAD_KEY_COUNT);
  const endIndex = keyCountIndex + 1 + keyCount;
  if (endIndex >= args.count) throw SYNTAX_ERROR;
  const end = parseEnd(args, endIndex);
  const hasCount = endIndex + 2 < args.count && args.is(endIndex + 1, 'COUNT');
  const count = hasCount ? args.getIntInRange(endIndex + 2, 1, INT64_MAX, BAD_COUNT) : 1;
  if (args.count !== endIndex + (hasCount ? 3 : 1)) throw SYNTAX_ERROR;
  return { firstKey: keyCountIndex + 1, keyCount, end, count };
}
