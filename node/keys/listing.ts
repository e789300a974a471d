/** KEYS, SCAN and RANDOMKEY. */

import type { Call } from '../execution/call.ts';
import { type CommandSpec, defineCommand } from '../execution/command.ts';
import type { DataType } from '../keyspace/data-type.ts';
import type { Entry } from '../keyspace/entry.ts';
import { HASH_LIMIT } from '../memory/hash.ts';
import { SCAN_ALIGNMENT } from '../memory/hash-index.ts';
import type { Address } from '../memory/heap.ts';
import type { Glob } from '../protocol/glob.ts';
import { finishScan, parseCursor, parsePattern, parseScanOptions } from '../types/shared/scanning.ts';

/** On a node that cannot delete expired keys, all keys may be expired, so the search for a live one is bounded. */
const MAX_RANDOM_ATTEMPTS = 100;

/** One pass over a range of the database, which writes the matching keys to the reply. */
export class KeyScan {
  matchCount = 0;
  /** Records that match but are expired. */
  readonly expired: Address[] = [];
  private visitedCount = 0;
  private readonly call: Call;
  private readonly pattern: Glob | undefined;
  private readonly type: DataType | undefined;
  private readonly entry: Entry;

  constructor(call: Call, pattern: Glob | undefined, type?: DataType) {
    this.call = call;
    this.pattern = pattern;
    this.type = type;
    this.entry = call.keyspace.acquireEntry();
  }

  /**
   * Visits about `limit` keys before `endSlot`, whether they match or not. `from` and the result are positions, slot x
   * HASH_LIMIT + hash. After the last key the result is the start of `endSlot`.
   */
  run(from: number, limit: number, endSlot = this.call.db.store.slotCount): number {
    const { store } = this.call.db;
    const { hiddenSlots } = this.call.keyspace;
    const onlySlot = store.hasSlots ? this.pattern?.slot : undefined;
    const end = Math.min(endSlot, (onlySlot ?? endSlot) + 1) * HASH_LIMIT;
    let cursor = Math.max(from, (onlySlot ?? 0) * HASH_LIMIT);
    while (cursor < end && (this.visitedCount < limit || cursor % SCAN_ALIGNMENT !== 0)) {
      cursor = Math.max(cursor, hiddenSlots.findNextVisibleSlot(store, Math.floor(cursor / HASH_LIMIT)) * HASH_LIMIT);
      if (cursor >= end) break;
      const previousVisitedCount = this.visitedCount;
      cursor = store.scan(cursor, Math.min(Math.max(limit - this.visitedCount, 1), HASH_LIMIT), this.visit) || end;
      // An empty range counts too; otherwise one call could cross any number of them.
      if (this.visitedCount === previousVisitedCount) this.visitedCount++;
    }
    return cursor < end ? cursor : endSlot * HASH_LIMIT;
  }

  private readonly visit = (record: Address): void => {
    const entry = this.entry.open(record);
    this.visitedCount++;
    if (this.pattern?.matches(entry.buf, entry.keyStart, entry.keySize) === false) return;
    if (this.type !== undefined && this.type !== entry.type) return;
    if (this.call.keyspace.isExpired(entry)) this.expired.push(record);
    else {
      this.call.reply.bulk(entry.buf, entry.keyStart, entry.keySize);
      this.matchCount++;
    }
  };
}

export function removeExpiredKeys({ db, keyspace }: Call, scan: KeyScan): void {
  if (keyspace.expiryMode !== 'remove') return;
  const entry = keyspace.acquireEntry();
  for (const record of scan.expired) db.expire(db.store.open(record, entry));
}

const keys = defineCommand({
  name: 'KEYS',
  summary: 'Replies with all keys that match a pattern. Other clients wait meanwhile, so prefer SCAN.',
  syntax: 'pattern',
  arity: 2,
  flags: ['readonly'],
  acl: ['keyspace', 'dangerous'],
  tips: ['request_policy:all_shards', 'nondeterministic_output_order'],
  run(call) {
    const start = call.reply.size;
    const scan = new KeyScan(call, parsePattern(call.args, 1));
    scan.run(0, Infinity);
    call.reply.insertArrayHeader(start, scan.matchCount);
  },
});

export const scanSpec = {
  name: 'SCAN',
  summary: 'Lists some keys and a cursor to continue from. A key that exists throughout a full scan is listed.',
  syntax: 'cursor [MATCH pattern] [COUNT count] [TYPE type]',
  arity: -2,
  flags: ['readonly'],
  acl: ['keyspace'],
  tips: ['nondeterministic_output', 'request_policy:special', 'response_policy:special'],
  run(call: Call) {
    const { db, args, reply } = call;
    const cursor = parseCursor(args, 1, db.store.slotCount);
    const { count, pattern, type } = parseScanOptions(args, 2, undefined, call.keyspace.types);
    const { hash, isUnbounded } = cursor.resume();
    const from = cursor.slot * HASH_LIMIT + hash;
    const scan = new KeyScan(call, pattern, type);
    const start = reply.size;
    const next = isUnbounded ? scan.run(from, Infinity, cursor.slot + 1) : scan.run(from, count);
    finishScan(reply, start, cursor.advanceTo(next), scan.matchCount);
    removeExpiredKeys(call, scan);
  },
} satisfies CommandSpec;

const randomkey = defineCommand({
  name: 'RANDOMKEY',
  summary: 'Replies with a key picked at random.',
  arity: 1,
  flags: ['readonly'],
  isQuick: true,
  acl: ['keyspace'],
  tips: ['request_policy:all_shards', 'response_policy:special', 'nondeterministic_output'],
  run({ db, reply, keyspace }) {
    const entry = keyspace.acquireEntry();
    for (let attemptCount = 1; keyspace.hiddenSlots.countVisibleKeys(db.store) > 0; attemptCount++) {
      const { random } = db;
      entry.open(db.store.getRandomRecord(random, keyspace.hiddenSlots.getRandomVisibleSlot(db.store, random)));
      if (!keyspace.isExpired(entry) || (keyspace.expiryMode !== 'remove' && attemptCount === MAX_RANDOM_ATTEMPTS)) {
        return reply.bulk(entry.buf, entry.keyStart, entry.keySize);
      }
      if (keyspace.expiryMode === 'remove') db.expire(db.store.open(entry.record, entry));
    }
    reply.null();
  },
});

export const listingCommands = [keys, randomkey];
