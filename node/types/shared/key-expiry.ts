/** Changes the expiry time of an existing key, for EXPIRE, PERSIST, GETEX and SET. */

import type { Call } from '../../execution/call.ts';
import type { Entry } from '../../keyspace/entry.ts';
import { EXPIRE_EVENT, EXPIRED_EVENT, PERSIST_EVENT } from '../../keyspace/events.ts';
import type { Int64 } from '../../protocol/numbers.ts';
import { shouldExpireImmediately } from './expiry.ts';

/** Deletes the key in argument 1, whose new expiry time is in the past. */
export function expireImmediately({ db, args, keyspace, effects }: Call, entry: Entry): void {
  keyspace.stats.expiredKeys++;
  db.delete(entry, EXPIRED_EVENT);
  effects.del(args, 1);
}

/** Sets the expiry time of the key in argument 1, and signals and propagates the change. */
export function setKeyExpiry(call: Call, entry: Entry, expiresAtMs: Int64): void {
  const { db, args, keyspace, effects } = call;
  if (shouldExpireImmediately(keyspace, expiresAtMs)) return expireImmediately(call, entry);
  db.setExpiry(entry, expiresAtMs);
  db.signalModified(entry, EXPIRE_EVENT);
  effects.add('PEXPIREAT').arg(args, 1).integer(expiresAtMs);
}

/** Removes the expiry time of the key in argument 1. Returns true if it had one. */
export function clearKeyExpiry({ db, args, effects }: Call, entry: Entry): boolean {
  if (!entry.isExpiring) return false;
  db.setExpiry(entry, undefined);
  db.signalModified(entry, PERSIST_EVENT);
  effects.add('PERSIST').arg(args, 1);
  return true;
}
