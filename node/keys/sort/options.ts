/** The arguments of SORT and SORT_RO. */

import type { Call } from '../../execution/call.ts';
import type { Command } from '../../execution/command.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { Pattern } from './pattern.ts';

export interface SortOptions {
  /** False after a BY without a `*`, which keeps the collection's own order. */
  sorts: boolean;
  by: Pattern | undefined;
  isAlpha: boolean;
  isDescending: boolean;
  offset: number;
  /** The count of LIMIT; negative for no limit. */
  count: number;
  gets: Pattern[];
  /** The argument index of the destination, or 0. */
  storeIndex: number;
}

export function parseSortOptions({ args, client, db, keyspace }: Call, command: Command): SortOptions {
  // A replayed command has no user.
  const readsAnyKey = client.user?.canReadAllKeys(command, args, db.index) ?? true;
  const options: SortOptions = {
    sorts: true,
    by: undefined,
    isAlpha: false,
    isDescending: false,
    offset: 0,
    count: -1,
    gets: [],
    storeIndex: 0,
  };
  const requiresSameSlot = db.store.hasSlots && !keyspace.allowsCrossSlot && !keyspace.isReplaying;
  for (let index = 2; index < args.count; index++) {
    const remainingCount = args.count - index - 1;
    if (args.is(index, 'ASC')) options.isDescending = false;
    else if (args.is(index, 'DESC')) options.isDescending = true;
    else if (args.is(index, 'ALPHA')) options.isAlpha = true;
    else if (args.is(index, 'LIMIT') && remainingCount >= 2) {
      options.offset = args.getInt(++index);
      options.count = args.getInt(++index);
    } else if (args.is(index, 'STORE') && remainingCount >= 1 && command.isWrite) options.storeIndex = ++index;
    else if ((args.is(index, 'BY') || args.is(index, 'GET')) && remainingCount >= 1) {
      const option = args.is(index, 'BY') ? 'BY' : 'GET';
      const pattern = new Pattern(args, ++index);
      const namesKeys = option === 'BY' ? pattern.hasStar : !pattern.isElement;
      if (namesKeys && requiresSameSlot && !(pattern.namesOneSlot && args.getSlot(index) === args.getSlot(1))) {
        throw new ReplyError(
          `ERR ${option} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.`,
        );
      }
      if (namesKeys && !readsAnyKey) {
        throw new ReplyError(`ERR ${option} option of SORT denied due to insufficient ACL permissions.`);
      }
      if (option === 'GET') options.gets.push(pattern);
      else if (pattern.hasStar) options.by = pattern;
      else options.sorts = false;
    } else throw SYNTAX_ERROR;
  }
  return options;
}

/** Returns the argument indexes of the source and of the last destination. Validation is left to the handler. */
export function findSortKeys(args: Args): number[] {
  const keys = [1];
  for (let index = 2; index + 1 < args.count; index++) {
    if (args.is(index, 'LIMIT')) index += 2;
    else if (args.is(index, 'BY') || args.is(index, 'GET')) index++;
    else if (args.is(index, 'STORE')) keys[1] = ++index;
  }
  return keys;
}
