/** Lookups of hashes and fields for all hash commands. They hide expired fields. */

import type { Call } from '../../../execution/call.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { getBulkBytes, LARGE_REPLY_BYTES, type RespWriter } from '../../../protocol/resp-writer.ts';
import { MemberName } from '../../../structures/member-table.ts';
import type { Value } from '../../../structures/value.ts';
import { findField, getFieldName, getFieldValue, NO_FIELD, putField, removeField } from '../hash.ts';
import { expireNamedFields, hasExpiredFields, isFieldExpired } from '../lazy-expiry.ts';
import { getHashLimits, hashType } from '../type.ts';

export const HSET_EVENT = defineKeyEvent('hset', 'h');
export const HDEL_EVENT = defineKeyEvent('hdel', 'h');

/** The argument that `findLiveField` or `findFieldForWrite` searched for last. */
export const fieldName = new MemberName();

export function findHash({ db, args }: Call): Entry | undefined {
  return db.find(args, 1, hashType);
}

/** Finds the hash for a write to the fields named by every `step`th argument from `first` on. */
export function findHashForWrite(call: Call, first: number, step: number): Entry | undefined {
  return removeExpiredFields(call, call.db.findForWrite(call.args, 1, hashType), first, step);
}

/** Removes the named fields that have expired. Returns undefined if that removed the key. */
export function removeExpiredFields(
  { keyspace, db, args }: Call,
  hash: Entry | undefined,
  first: number,
  step: number,
): Entry | undefined {
  if (hash === undefined || !hasExpiredFields(keyspace, hash)) return hash;
  return expireNamedFields(keyspace, db, hash, args, first, step) ? hash : undefined;
}

export function findOrCreateHash(call: Call, first: number, step: number): Entry {
  return findHashForWrite(call, first, step) ?? call.db.create(call.args, 1, hashType);
}

/** Returns the field that argument `index` names, or NO_FIELD if it is missing or expired. */
export function findLiveField({ keyspace, args }: Call, hash: Value | undefined, index: number): number {
  if (hash === undefined) return NO_FIELD;
  const field = findField(hash, fieldName.setArg(args, index));
  return isFieldExpired(keyspace, hash, field) ? NO_FIELD : field;
}

/** Returns the field that argument `index` names, or NO_FIELD. Expired fields must have been removed. */
export function findFieldForWrite({ args }: Call, hash: Value, index: number): number {
  return findField(hash, fieldName.setArg(args, index));
}

/** Sets the field that `findFieldForWrite` has just searched for to the argument at `valueIndex`. */
export function setFieldFromArg(
  { args, keyspace }: Call,
  hash: Value,
  field: number,
  valueIndex: number,
  expiresAtMs?: Int64,
): void {
  putField(
    hash,
    getHashLimits(keyspace),
    field,
    fieldName,
    args.buf,
    args.getStart(valueIndex),
    args.getSize(valueIndex),
    expiresAtMs,
  );
}

/** Removes the fields named by every `step`th argument from `first` on, and returns the number removed. */
export function removeNamedFields(call: Call, hash: Value, first: number, step = 1): number {
  let removedCount = 0;
  for (let i = first; i < call.args.count; i += step) {
    const field = findFieldForWrite(call, hash, i);
    if (field === NO_FIELD) continue;
    removeField(hash, field, fieldName);
    removedCount++;
  }
  return removedCount;
}

export function writeName(reply: RespWriter, hash: Value, field: number): void {
  const { buf, start, size } = getFieldName(hash, field);
  reply.bulk(buf, start, size);
}

/** Writes null for NO_FIELD. */
export function writeValue(reply: RespWriter, hash: Value | undefined, field: number): void {
  if (hash === undefined || field === NO_FIELD) return reply.null();
  const { buf, start, size } = getFieldValue(hash, field);
  reply.bulk(buf, start, size);
}

/** Replies with the values of the fields from argument `first` on. */
export function replyValues(call: Call, hash: Value | undefined, first: number): void {
  const { args, reply } = call;
  reply.array(args.count - first);
  let i = first;
  for (; i < args.count && reply.size <= LARGE_REPLY_BYTES; i++) writeValue(reply, hash, findLiveField(call, hash, i));
  if (i < args.count) reply.ensureCapacity(measureValuesReply(call, hash, i));
  for (; i < args.count; i++) writeValue(reply, hash, findLiveField(call, hash, i));
}

function measureValuesReply(call: Call, hash: Value | undefined, first: number): number {
  let sizeBytes = 0;
  for (let i = first; i < call.args.count; i++) {
    const field = findLiveField(call, hash, i);
    sizeBytes += getBulkBytes(hash === undefined || field === NO_FIELD ? undefined : getFieldValue(hash, field));
  }
  return sizeBytes;
}
