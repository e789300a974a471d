/** PFADD, PFCOUNT and PFMERGE. */

import type { Call } from '../../../execution/call.ts';
import { type Command, defineCommand } from '../../../execution/command.ts';
import type { Setting } from '../../../execution/settings/config.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { stringType } from '../../string/type.ts';
import {
  addToHll,
  addToUnion,
  countHll,
  countUnion,
  createHll,
  getCachedCount,
  isCorrupt,
  isDense,
  markCountStale,
  storeCount,
  storeUnion,
} from '../hyperloglog.ts';
import { UpdateResult } from '../sparse.ts';
import { union } from '../union.ts';
import { CORRUPT, checkHll, RECODED_EVENT } from './common.ts';

const PFADD_EVENT = defineKeyEvent('pfadd', '$');

function findOrCreateHll({ db, args }: Call): Entry {
  const existingEntry = checkHll(db.findForWrite(args, 1, stringType));
  if (existingEntry !== undefined) return existingEntry;
  const entry = db.create(args, 1, stringType);
  createHll(entry);
  return entry;
}

/** Merges all keys into `union`. Returns true if they were all sparse. */
function mergeKeys({ db, args }: Call): boolean {
  let allSparse = true;
  union.clear();
  for (let index = 1; index < args.count; index++) {
    const entry = checkHll(db.find(args, index, stringType));
    if (entry === undefined) continue;
    if (!addToUnion(entry)) throw CORRUPT;
    allSparse &&= !isDense(entry);
  }
  return allSparse;
}

function countAndCache({ db, args, keyspace }: Call, entry: Entry): Int64 {
  const count = countHll(entry);
  if (count === undefined) throw CORRUPT;
  // A node that may not remove expired keys, such as a replica, may not write the cached count either.
  const writableEntry = keyspace.expiryMode === 'hide' ? undefined : db.findForWrite(args, 1);
  if (writableEntry !== undefined) {
    storeCount(writableEntry, count);
    db.signalModified(writableEntry, RECODED_EVENT);
  }
  return count;
}

export function createCountingCommands(maxSparseBytes: Setting<number>): Command[] {
  const pfadd = defineCommand({
    name: 'PFADD',
    summary: 'Adds elements to a HyperLogLog, creating it if needed, and replies whether it changed.',
    syntax: 'key [element [element ...]]',
    arity: -2,
    flags: ['write', 'denyoom', 'fast'],
    acl: ['hyperloglog'],
    keys: [{ first: 1, last: 1, flags: ['RW', 'insert'] }],
    run(call) {
      const { db, args, reply } = call;
      const entry = findOrCreateHll(call);
      // Otherwise a later element could detect the corruption after an earlier one has changed the value.
      if (args.count > 3 && isCorrupt(entry)) throw CORRUPT;
      let changeCount = entry.isNew ? 1 : 0;
      for (let index = 2; index < args.count; index++) {
        const outcome = addToHll(entry, maxSparseBytes.value, args.buf, args.getStart(index), args.getSize(index));
        if (outcome === UpdateResult.Corrupt) throw CORRUPT;
        if (outcome === UpdateResult.Updated) changeCount++;
      }
      if (changeCount === 0) return reply.integer(0);
      markCountStale(entry);
      db.signalModified(entry, PFADD_EVENT, changeCount);
      reply.integer(1);
    },
  });

  const pfcount = defineCommand({
    name: 'PFCOUNT',
    summary: 'Estimates how many different elements were added to a HyperLogLog, or to any of several.',
    syntax: 'key [key ...]',
    arity: -2,
    flags: ['readonly', 'may_replicate'],
    acl: ['hyperloglog'],
    keys: [{ first: 1, last: -1, flags: ['RW', 'access'] }],
    run(call) {
      const { db, args, reply } = call;
      if (args.count > 2) {
        mergeKeys(call);
        return reply.integer(countUnion());
      }
      const entry = checkHll(db.find(args, 1, stringType));
      reply.integer(entry === undefined ? 0 : (getCachedCount(entry) ?? countAndCache(call, entry)));
    },
  });

  const pfmerge = defineCommand({
    name: 'PFMERGE',
    summary: 'Merges HyperLogLogs into one, creating it if needed.',
    syntax: 'destkey [sourcekey [sourcekey ...]]',
    arity: -2,
    flags: ['write', 'denyoom'],
    acl: ['hyperloglog'],
    keys: [
      { first: 1, last: 1, flags: ['RW', 'access', 'insert'] },
      { first: 2, last: -1, flags: ['RO', 'access'] },
    ],
    run(call) {
      const allSparse = mergeKeys(call);
      const entry = findOrCreateHll(call);
      storeUnion(entry, maxSparseBytes.value, allSparse);
      markCountStale(entry);
      call.db.signalModified(entry, PFADD_EVENT);
      call.reply.ok();
    },
  });

  return [pfadd, pfcount, pfmerge];
}
