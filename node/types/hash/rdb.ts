/**
 * Hashes in RDB: a listpack, or a count and the fields. With expiry times the dialects differ:
 *
 *   Valkey 22:     count; each field, value, expiry time (i64; -1 for none)         written by Slotkeep
 *   Redis 22, 24:  count; each expiry time (a length; 0 for none), field, value
 *   Redis 23, 25:  a listpack of field, value, expiry time (0 for none)
 *
 * 24 and 25 start with the earliest expiry time, and the times of 24 are relative to 1 ms before it.
 */

import { isPortablePacked } from '../../codec/backlen.ts';
import { type ElementIterator, Listpack, writeListpack, Ziplist, Zipmap } from '../../codec/elements.ts';
import { checkFormat, isValkeyDialect, RdbType } from '../../codec/format.ts';
import { readInlineNames, readListpackValues, readStringValues } from '../../codec/hash-templates.ts';
import { tryCopyListpack } from '../../codec/listpack-copy.ts';
import { Field, type RdbReader, type RdbString } from '../../codec/reader.ts';
import { ELEMENTS_PER_STEP, type RdbFeature, scanInBatches, type ValueCodec } from '../../codec/value-codec.ts';
import { type RdbWriter, STEP_BYTES, type Steps } from '../../codec/writer.ts';
import { addInt64, INT64_MAX, type Int64 } from '../../protocol/numbers.ts';
import { MemberName } from '../../structures/member-table.ts';
import { Packed, type PackedLimits } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { HashEncoding, hasFieldExpiry, isPacked } from './field-expiry.ts';
import {
  findField,
  getFieldCount,
  getFieldExpiry,
  getFieldName,
  getFieldValue,
  NO_FIELD,
  putField,
  reserveFields,
  scanHash,
} from './hash.ts';

const VALKEY_NO_EXPIRY = -1;
const BAD_EXPIRY = 'the expiry time of a field is out of range';

const FIELD_EXPIRY: RdbFeature = {
  name: 'field expiry',
  requiredServer: 'Valkey 9',
  isSupportedBy: (valkeyVersion) => Number.parseInt(valkeyVersion, 10) >= 9,
};

const name = new MemberName();

export const hashCodec: ValueCodec<PackedLimits> = {
  getRdbType(hash) {
    if (isWrittenAsListpack(hash)) return RdbType.HashListpack;
    return hasFieldExpiry(hash) ? RdbType.HashWithExpiry : RdbType.Hash;
  },
  write(out, hash) {
    if (!isWrittenAsListpack(hash)) return writeFields(out, hash);
    return writeListpack(
      out,
      hash.buf,
      hash.start + Packed.HeaderBytes,
      hash.start + hash.size,
      2 * getFieldCount(hash),
    );
  },
  getRequiredFeature: (hash) => (hasFieldExpiry(hash) ? FIELD_EXPIRY : undefined),
  readers: {
    [RdbType.Hash]: (input, hash, limits) => readFields(input, hash, limits, false),
    [RdbType.HashListpack]: readListpack,
    *[RdbType.HashZiplist](input, hash, limits) {
      yield* addPairs(input, hash, limits, new Ziplist(yield* input.awaitString(input.packed)));
    },
    *[RdbType.HashZipmap](input, hash, limits) {
      yield* addPairs(input, hash, limits, new Zipmap(yield* input.awaitString(input.packed)));
    },
    [RdbType.HashWithExpiry]: (input, hash, limits) =>
      isValkeyDialect(input.version)
        ? readFields(input, hash, limits, true)
        : readFieldsWithExpiry(input, hash, limits, 0),
    *[RdbType.HashWithRelativeExpiry](input, hash, limits) {
      yield* readFieldsWithExpiry(input, hash, limits, addInt64(yield* input.awaitInt64(), -1) ?? INT64_MAX);
    },
    [RdbType.HashListpackWithExpiry]: readListpackWithExpiry,
    *[RdbType.HashListpackWithRelativeExpiry](input, hash, limits) {
      yield* input.awaitInt64();
      yield* readListpackWithExpiry(input, hash, limits);
    },
    [RdbType.HashTemplateListpackReference]: (input, hash, limits) =>
      readListpackValues(input, addField.bind(undefined, hash, limits)),
    [RdbType.HashTemplateArrayReference]: (input, hash, limits) =>
      readStringValues(input, addField.bind(undefined, hash, limits)),
    *[RdbType.HashTemplateListpack](input, hash, limits) {
      yield* readListpackValues(input, addField.bind(undefined, hash, limits), yield* readInlineNames(input));
    },
    *[RdbType.HashTemplateArray](input, hash, limits) {
      yield* readStringValues(input, addField.bind(undefined, hash, limits), yield* readInlineNames(input));
    },
  },
};

function isWrittenAsListpack(hash: Value): boolean {
  return hash.encoding === HashEncoding.Packed && isPortablePacked(hash);
}

function* writeFields(out: RdbWriter, hash: Value): Steps {
  out.writeLength(getFieldCount(hash));
  for (const fields of scanInBatches(hash, scanHash, !isPacked(hash))) {
    for (const field of fields) {
      for (let part = 0; part < 2; part++) {
        const { buf, start, size } = part === 0 ? getFieldName(hash, field) : getFieldValue(hash, field);
        if (size > STEP_BYTES) yield* out.writeLongString(buf, start, size);
        else out.writeString(buf, start, size);
      }
      if (hasFieldExpiry(hash)) out.writeInt64(getFieldExpiry(hash, field) ?? VALKEY_NO_EXPIRY);
      if (out.shouldYield()) yield;
    }
  }
}

function addField(
  hash: Value,
  limits: PackedLimits,
  field: RdbString,
  { buf, start, size }: RdbString,
  expiresAtMs?: Int64,
): void {
  checkFormat(expiresAtMs === undefined || expiresAtMs >= 0, BAD_EXPIRY);
  checkFormat(
    findField(hash, name.setBytes(field.buf, field.start, field.size)) === NO_FIELD,
    'a hash has a duplicate field',
  );
  putField(hash, limits, NO_FIELD, name, buf, start, size, expiresAtMs);
}

function* readFields(input: RdbReader, hash: Value, limits: PackedLimits, hasExpiries: boolean): Steps {
  const count = yield* input.awaitLength();
  reserveFields(hash, limits, count);
  for (let i = 0; i < count; i++) {
    while (!input.hasFields(Field.String, Field.String, hasExpiries ? 8 : 0)) yield;
    const field = input.readString(input.name);
    const value = input.readString(input.value);
    const expiresAtMs = hasExpiries ? input.readInt64() : VALKEY_NO_EXPIRY;
    addField(hash, limits, field, value, expiresAtMs === VALKEY_NO_EXPIRY ? undefined : expiresAtMs);
  }
}

function* readFieldsWithExpiry(input: RdbReader, hash: Value, limits: PackedLimits, baseMs: Int64): Steps {
  for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--) {
    while (!input.hasFields(Field.Length, Field.String, Field.String)) yield;
    const offsetMs = input.readUint64();
    const expiresAtMs = offsetMs === 0 ? undefined : addInt64(baseMs, offsetMs);
    checkFormat(offsetMs === 0 || expiresAtMs !== undefined, BAD_EXPIRY);
    addField(hash, limits, input.readString(input.name), input.readString(input.value), expiresAtMs);
  }
}

function* readListpack(input: RdbReader, hash: Value, limits: PackedLimits): Steps {
  while (!input.hasFields(Field.String)) yield;
  const listpack = new Listpack(input.readString(input.packed));
  if (!tryCopyListpack(hash, listpack, 2, limits)) yield* addPairs(input, hash, limits, listpack);
}

function* addPairs(input: RdbReader, hash: Value, limits: PackedLimits, elements: ElementIterator): Steps {
  for (let i = 1; elements.hasNext(); i++) {
    addField(hash, limits, elements.readNext(input.name), elements.readNext(input.value));
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
}

function* readListpackWithExpiry(input: RdbReader, hash: Value, limits: PackedLimits): Steps {
  const elements = new Listpack(yield* input.awaitString(input.packed));
  for (let i = 1; elements.hasNext(); i++) {
    addField(
      hash,
      limits,
      elements.readNext(input.name),
      elements.readNext(input.value),
      elements.readInteger() || undefined,
    );
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
}
