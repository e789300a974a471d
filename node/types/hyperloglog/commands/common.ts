/** Errors and checks that the HyperLogLog commands share. */
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { isHll } from '../hyperloglog.ts';

/** The bytes changed, but not the registers that they encode. */
export const RECODED_EVENT = defineKeyEvent('pfrecode', 'unpublished');
export const CORRUPT = new ReplyError('INVALIDOBJ Corrupted HLL object detected');
const NOT_AN_HLL = new ReplyError('WRONGTYPE Key is not a valid HyperLogLog string value.');

/** Returns `entry`, or throws if it is a string that is not a HyperLogLog. */
export function checkHll(entry: Entry | undefined): Entry | undefined {
  if (entry !== undefined && !isHll(entry)) throw NOT_AN_HLL;
  return entry;
}
