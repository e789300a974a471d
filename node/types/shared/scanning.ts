/**
 * The cursor, options and reply framing that SCAN, HSCAN, SSCAN and ZSCAN share.
 *
 * To report errors in Valkey's order, parse the cursor, then find the key (a missing key gets `replyEmptyScan`,
 * regardless of the options), then parse the options.
 */

import type { DataType } from '../../keyspace/data-type.ts';
import type { TypeRegistry } from '../../keyspace/type-registry.ts';
import { SCAN_ALIGNMENT } from '../../memory/hash-index.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { Glob } from '../../protocol/glob.ts';
import type { RespWriter } from '../../protocol/resp-writer.ts';
import { ScanCursor } from './scan-cursor.ts';

export interface ScanOptions {
  /** The approximate number of elements to visit. */
  count: number;
  /** Undefined if everything matches. */
  pattern: Glob | undefined;
  /** False after NOVALUES or NOSCORES. */
  withValues: boolean;
  /** The argument of the TYPE option. */
  type: DataType | undefined;
}

const INVALID_CURSOR = new ReplyError('ERR invalid cursor');
const ONLY_IN_HSCAN = new ReplyError('ERR NOVALUES option can only be used in HSCAN');
const ONLY_IN_ZSCAN = new ReplyError('ERR NOSCORES option can only be used in ZSCAN');
const DEFAULT_COUNT = 10;

/** Any unsigned 64-bit number is a valid cursor. One that no scan returned restarts the index that it falls in. */
export function parseCursor(args: Args, index: number, slotCount = 1): ScanCursor {
  const text = args.getExcerpt(index);
  if (!/^\s*\+?\d+$/.test(text) || text.length < args.getSize(index)) throw INVALID_CURSOR;
  const rounded = Number(text);
  if (Number.isSafeInteger(rounded)) return new ScanCursor(rounded, slotCount);
  const value = BigInt(text);
  if (value >= 2n ** 64n) throw INVALID_CURSOR;
  return new ScanCursor(Number(BigInt.asUintN(53, value)), slotCount);
}

/**
 * Visits one page of a collection, and returns the next cursor. `scanFrom` visits about `limit` elements from `hash`
 * on, and returns the next hash. `getVisitedCount` returns the total number visited so far.
 */
export function scanCollection(
  cursor: ScanCursor,
  count: number,
  scanFrom: (hash: number, limit: number) => number,
  getVisitedCount: () => number,
): number {
  let { hash, isUnbounded } = cursor.resume();
  const limit = isUnbounded ? Number.MAX_SAFE_INTEGER : count;
  do hash = scanFrom(hash, Math.max(limit - getVisitedCount(), 1));
  while (hash !== 0 && (getVisitedCount() < limit || hash % SCAN_ALIGNMENT !== 0));
  return cursor.advanceTo(hash);
}

/** Besides MATCH and COUNT, the command accepts `ownOption`, and also TYPE if `types` is passed. */
export function parseScanOptions(
  args: Args,
  first: number,
  ownOption?: 'NOVALUES' | 'NOSCORES',
  types?: TypeRegistry,
): ScanOptions {
  const options: ScanOptions = { count: DEFAULT_COUNT, pattern: undefined, withValues: true, type: undefined };
  for (let index = first; index < args.count; index++) {
    const hasValue = index + 1 < args.count;
    if (hasValue && args.is(index, 'COUNT')) {
      options.count = args.getInt(++index);
      if (options.count < 1) throw SYNTAX_ERROR;
    } else if (hasValue && args.is(index, 'MATCH')) options.pattern = parsePattern(args, ++index);
    else if (hasValue && types !== undefined && args.is(index, 'TYPE')) options.type = parseType(args, ++index, types);
    else if (ownOption !== undefined && args.is(index, ownOption)) options.withValues = false;
    else if (args.is(index, 'NOVALUES')) throw ONLY_IN_HSCAN;
    else throw args.is(index, 'NOSCORES') ? ONLY_IN_ZSCAN : SYNTAX_ERROR;
  }
  return options;
}

function parseType(args: Args, index: number, types: TypeRegistry): DataType {
  const type = types.findByName(args.getExcerpt(index));
  if (type === undefined) throw new ReplyError(`ERR unknown type name '${args.getExcerpt(index)}'`);
  return type;
}

/** Returns undefined for a pattern that matches everything. */
export function parsePattern(args: Args, index: number): Glob | undefined {
  const pattern = new Glob(args.getText(index));
  return pattern.matchesAll ? undefined : pattern;
}

/** Inserts the headers and the cursor before the `count` elements that were written from offset `start` of `reply`. */
export function finishScan(reply: RespWriter, start: number, nextCursor: number | string, count: number): void {
  reply.insertArrayHeader(start, count);
  reply.insertBulkText(start, String(nextCursor));
  reply.insertArrayHeader(start, 2);
}

export function replyEmptyScan(reply: RespWriter): void {
  finishScan(reply, reply.size, 0, 0);
}
