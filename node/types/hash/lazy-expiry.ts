/**
 * Removes expired hash fields.
 *
 * A read only hides an expired field. The Expirer removes it, as does a write that names
 * it, and both propagate an HDEL. So a replica, which never removes a
 * field by itself, applies each write to the same fields as its primary did.
 */

import type { MemberExpiry } from '../../keyspace/data-type.ts';
import type { Database } from '../../keyspace/database.ts';
import type { Entry } from '../../keyspace/entry.ts';
import { defineKeyEvent } from '../../keyspace/events.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { Args } from '../../protocol/args.ts';
import { MemberName } from '../../structures/member-table.ts';
import type { Value } from '../../structures/value.ts';
import {
  countExpiredFields,
  findEarliestField,
  getEarliestExpiryMs,
  getHeapIndex,
  hasFieldExpiry,
  setHeapIndex,
} from './field-expiry.ts';
import { convertToPersistent, findField, getFieldCount, getFieldExpiry, getFieldName, removeField } from './hash.ts';

const FIELDS_EXPIRED_EVENT = defineKeyEvent('hexpired', 'x');

const name = new MemberName();

export function isFieldExpired(keyspace: Keyspace, hash: Value, field: number): boolean {
  const expiresAtMs = getFieldExpiry(hash, field);
  return expiresAtMs !== undefined && expiresAtMs < keyspace.expiryCutoffMs;
}

export function hasExpiredFields(keyspace: Keyspace, hash: Value): boolean {
  return hasFieldExpiry(hash) && getEarliestExpiryMs(hash) < keyspace.expiryCutoffMs;
}

export function countLiveFields(keyspace: Keyspace, hash: Value): number {
  return getFieldCount(hash) - (hasFieldExpiry(hash) ? countExpiredFields(hash, keyspace.expiryCutoffMs) : 0);
}

/** Removes the expired fields among every `step`th argument from `first` on. Returns true if the key remains. */
export function expireNamedFields(
  keyspace: Keyspace,
  db: Database,
  hash: Entry,
  args: Args,
  first: number,
  step: number,
): boolean {
  let count = 0;
  for (let i = first; i < args.count; i += step) {
    const field = findField(hash, name.setArg(args, i));
    if (isFieldExpired(keyspace, hash, field)) expireField(keyspace, db, hash, field, count++ === 0);
  }
  const keyRemains = getFieldCount(hash) > 0;
  if (count > 0) db.signalModified(hash, FIELDS_EXPIRED_EVENT, 0);
  return keyRemains;
}

export const fieldExpiry: MemberExpiry = {
  getEarliestMs: getEarliestExpiryMs,
  getHeapIndex,
  setHeapIndex,
  convertToPersistent,
  expireMembers(keyspace, db, hash, limit) {
    let count = 0;
    while (count < limit && hasExpiredFields(keyspace, hash))
      expireField(keyspace, db, hash, findEarliestField(hash), count++ === 0);
    return count;
  },
  expiredEvent: FIELDS_EXPIRED_EVENT,
};

function expireField({ unit, stats }: Keyspace, db: Database, hash: Entry, field: number, isFirst: boolean): void {
  const { effects } = unit;
  if (isFirst) effects.addImplicit(db.index, 'HDEL').bytes(hash.buf, hash.keyStart, hash.keySize);
  const { buf, start, size } = getFieldName(hash, field);
  effects.bytes(buf, start, size);
  removeField(hash, field);
  stats.expiredFields++;
}
