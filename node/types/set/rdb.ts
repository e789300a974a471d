/**
 * Sets in RDB: an intset, a listpack, or a count and the members. Redis has two more types, which start with the
 * earliest expiry time and give each member its own (0 for none). They load only if no member has one.
 */

import { isPortablePacked } from '../../codec/backlen.ts';
import { Listpack, writeListpack } from '../../codec/elements.ts';
import { checkFormat, RdbType, UnsupportedError } from '../../codec/format.ts';
import { tryCopyListpack } from '../../codec/listpack-copy.ts';
import { Field, type RdbReader, type RdbString } from '../../codec/reader.ts';
import { ELEMENTS_PER_STEP, scanInBatches, type ValueCodec } from '../../codec/value-codec.ts';
import { type RdbWriter, STEP_BYTES, type Steps } from '../../codec/writer.ts';
import { type Int64, loadInt64 } from '../../protocol/numbers.ts';
import { MemberName } from '../../structures/member-table.ts';
import { getPackedTag, Packed } from '../../structures/packed.ts';
import type { Value } from '../../structures/value.ts';
import { tryCopyIntset } from './intset.ts';
import {
  addToSet,
  getMemberBytes,
  getSetSize,
  isIntset,
  reserveSetMembers,
  SetEncoding,
  type SetLimits,
  scanSet,
} from './set.ts';

/** The width of an integer and their count, four bytes each. */
const INTSET_HEADER_BYTES = 8;
const CORRUPT_INTSET = 'an intset is corrupt';

const name = new MemberName();

export const setCodec: ValueCodec<SetLimits> = {
  getRdbType,
  write,
  readers: {
    [RdbType.Set]: readMembers,
    [RdbType.SetIntset]: readIntset,
    [RdbType.SetListpack]: readListpack,
    [RdbType.SetWithExpiry]: readMembersWithExpiry,
    [RdbType.SetListpackWithExpiry]: readListpackWithExpiry,
  },
};

function getRdbType(set: Value): RdbType {
  if (set.encoding === SetEncoding.Table) return RdbType.Set;
  if (isIntset(set)) return RdbType.SetIntset;
  return isPortablePacked(set) ? RdbType.SetListpack : RdbType.Set;
}

function write(out: RdbWriter, set: Value): Steps {
  const type = getRdbType(set);
  if (type === RdbType.Set) return writeMembers(out, set);
  if (type === RdbType.SetIntset) return writeIntset(out, set);
  return writeListpack(out, set.buf, set.start + Packed.HeaderBytes, set.start + set.size, getSetSize(set));
}

function* writeIntset(out: RdbWriter, set: Value): Steps {
  out.writeLength(INTSET_HEADER_BYTES + set.size - Packed.HeaderBytes);
  const headerOffset = out.reserve(INTSET_HEADER_BYTES);
  out.buf.view.setUint32(headerOffset, 1 << getPackedTag(set), true);
  out.buf.view.setUint32(headerOffset + 4, getSetSize(set), true);
  for (let offset = Packed.HeaderBytes; offset < set.size; offset += STEP_BYTES, yield) {
    out.writeBytes(set.buf, set.start + offset, Math.min(set.size - offset, STEP_BYTES));
  }
}

function* writeMembers(out: RdbWriter, set: Value): Steps {
  out.writeLength(getSetSize(set));
  for (const handles of scanInBatches(set, scanSet, set.encoding === SetEncoding.Table)) {
    for (const handle of handles) {
      const { buf, start, size } = getMemberBytes(set, handle);
      if (size > STEP_BYTES) yield* out.writeLongString(buf, start, size);
      else out.writeString(buf, start, size);
      if (out.shouldYield()) yield;
    }
  }
}

function addLoadedMember(set: Value, limits: SetLimits, { buf, start, size }: RdbString, expectedCount = 1): void {
  name.setBytes(buf, start, size);
  if (set.size === 0) reserveSetMembers(set, limits, expectedCount, name);
  checkFormat(addToSet(set, limits, name), 'a set has a duplicate member');
}

function* readMembers(input: RdbReader, set: Value, limits: SetLimits): Steps {
  const count = yield* input.awaitLength();
  for (let i = 0; i < count; i++) {
    while (!input.hasFields(Field.String)) yield;
    addLoadedMember(set, limits, input.readString(input.name), count);
  }
}

function* readListpack(input: RdbReader, set: Value, limits: SetLimits): Steps {
  while (!input.hasFields(Field.String)) yield;
  const elements = new Listpack(input.readString(input.packed));
  if (tryCopyListpack(set, elements, 1, limits)) return;
  for (let i = 1; elements.hasNext(); i++) {
    addLoadedMember(set, limits, elements.readNext(input.name));
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
}

function checkNoExpiry(expiry: Int64): void {
  if (expiry !== 0) throw new UnsupportedError('sets with member expiry');
}

function* readMembersWithExpiry(input: RdbReader, set: Value, limits: SetLimits): Steps {
  yield* input.awaitInt64();
  const count = yield* input.awaitLength();
  for (let i = 0; i < count; i++) {
    checkNoExpiry(yield* input.awaitLength());
    addLoadedMember(set, limits, yield* input.awaitString(input.name), count);
  }
}

function* readListpackWithExpiry(input: RdbReader, set: Value, limits: SetLimits): Steps {
  yield* input.awaitInt64();
  const elements = new Listpack(yield* input.awaitString(input.packed));
  for (let i = 1; elements.hasNext(); i++) {
    addLoadedMember(set, limits, elements.readNext(input.name));
    checkNoExpiry(elements.readInteger());
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
}

function* readIntset(input: RdbReader, set: Value, limits: SetLimits): Steps {
  while (!input.hasFields(Field.String)) yield;
  const { buf, start, size } = input.readString(input.packed);
  checkFormat(size >= INTSET_HEADER_BYTES, CORRUPT_INTSET);
  const { view } = buf;
  const width = view.getUint32(start, true);
  const count = view.getUint32(start + 4, true);
  checkFormat(
    (width === 2 || width === 4 || width === 8) && size === INTSET_HEADER_BYTES + count * width,
    CORRUPT_INTSET,
  );
  const isSmall = count > 0 && count <= limits.intsetEntries && size <= STEP_BYTES;
  if (isSmall && tryCopyIntset(set, buf, start + INTSET_HEADER_BYTES, count, width)) return;
  let previous: number | bigint = Number.NEGATIVE_INFINITY;
  for (let i = 1, offset = start + INTSET_HEADER_BYTES; i <= count; i++, offset += width) {
    const integer =
      width === 2 ? view.getInt16(offset, true) : width === 4 ? view.getInt32(offset, true) : loadInt64(buf, offset);
    checkFormat(integer > previous, 'an intset is out of order');
    addLoadedMember(set, limits, input.name.setInteger(integer), count);
    previous = integer;
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
}
