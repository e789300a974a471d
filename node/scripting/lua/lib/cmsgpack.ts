/** The library `cmsgpack`. Strings are bytes and keys are any value, which rules out a general MessagePack package. */
import { allocate, StringBuilder } from '../memory.ts';
import { checkKey, Table } from '../table.ts';
import { fail, MAX_RESULTS, type Value } from '../values.ts';
import { getInt32Arg, getStringArg, type Library, throwBadArgument } from './arguments.ts';
import { packFloat, packInteger, unpackFloat, unpackInteger } from './binary.ts';

/** A table that is nested deeper is packed as nil, which also ends cycles. */
const MAX_PACKED_DEPTH = 16;
const MAX_UNPACKED_DEPTH = 1000;
const VALUE_BYTES = 64;

const enum Tag {
  SmallMap = 0x80,
  SmallArray = 0x90,
  SmallString = 0xa0,
  Nil = 0xc0,
  False = 0xc2,
  True = 0xc3,
  Float = 0xca,
  Double = 0xcb,
  Unsigned8 = 0xcc,
  Signed8 = 0xd0,
  Signed64 = 0xd3,
  String8 = 0xd9,
  Array16 = 0xdc,
  Map16 = 0xde,
  SmallNegative = 0xe0,
}

const fromCharCode = String.fromCharCode;

/**
 * Packs a tag and `value` in the fewest bytes. `firstTag` is for `firstSize` bytes, and each next tag doubles the size.
 */
function packSized(firstTag: Tag, firstSize: number, value: number): string {
  let tag: number = firstTag;
  let size = firstSize;
  for (; size < 8 && (value < 0 ? -value * 2 > 256 ** size : value >= 256 ** size); size *= 2) tag++;
  return fromCharCode(tag) + packInteger(value, size);
}

function packNumber(value: number): string {
  if (Number.isInteger(value) && value >= -(2 ** 63) && value < 2 ** 63) {
    return value >= -32 && value < 128
      ? fromCharCode(value & 255)
      : packSized(value < 0 ? Tag.Signed8 : Tag.Unsigned8, 1, value);
  }
  return Math.fround(value) === value
    ? fromCharCode(Tag.Float) + packFloat(value, 4)
    : fromCharCode(Tag.Double) + packFloat(value, 8);
}

function pack(out: StringBuilder, value: Value, depth: number): void {
  if (typeof value === 'string') {
    out.add(value.length < 32 ? fromCharCode(Tag.SmallString + value.length) : packSized(Tag.String8, 1, value.length));
    out.add(value);
  } else if (typeof value === 'number') out.add(packNumber(value));
  else if (typeof value === 'boolean') out.add(fromCharCode(value ? Tag.True : Tag.False));
  else if (value instanceof Table && depth < MAX_PACKED_DEPTH) packTable(out, value, depth + 1);
  else out.add(fromCharCode(Tag.Nil));
}

function packTable(out: StringBuilder, table: Table, depth: number): void {
  const { count, highestIndex } = table.countKeys();
  if (highestIndex === count) {
    out.add(count < 16 ? fromCharCode(Tag.SmallArray + count) : packSized(Tag.Array16, 2, count));
    for (let index = 1; index <= count; index++) pack(out, table.get(index), depth);
    return;
  }
  out.add(count < 16 ? fromCharCode(Tag.SmallMap + count) : packSized(Tag.Map16, 2, count));
  for (const entry of table.entries()) for (const part of entry) pack(out, part, depth);
}

class Unpacker {
  offset: number;
  private readonly data: string;

  constructor(data: string, offset: number) {
    this.data = data;
    this.offset = offset;
  }

  readValue(depth: number): Value {
    if (depth > MAX_UNPACKED_DEPTH) fail('stack overflow (in function mp_decode_to_lua_type)');
    allocate(VALUE_BYTES);
    const tag = this.readBytes(1).charCodeAt(0);
    if (tag < Tag.SmallMap) return tag;
    if (tag < Tag.SmallArray) return this.readMap(tag - Tag.SmallMap, depth);
    if (tag < Tag.SmallString) return this.readArray(tag - Tag.SmallArray, depth);
    if (tag < Tag.Nil) return this.readBytes(tag - Tag.SmallString);
    if (tag >= Tag.SmallNegative) return tag - 256;
    if (tag >= Tag.Map16) return this.readMap(this.readUnsigned(2 << (tag - Tag.Map16)), depth);
    if (tag >= Tag.Array16) return this.readArray(this.readUnsigned(2 << (tag - Tag.Array16)), depth);
    if (tag >= Tag.String8) return this.readBytes(this.readUnsigned(1 << (tag - Tag.String8)));
    if (tag >= Tag.Signed8 && tag <= Tag.Signed64) return unpackInteger(this.readBytes(1 << (tag - Tag.Signed8)), true);
    if (tag >= Tag.Unsigned8 && tag < Tag.Signed8) return this.readUnsigned(1 << (tag - Tag.Unsigned8));
    if (tag === Tag.Float || tag === Tag.Double) return unpackFloat(this.readBytes(tag === Tag.Float ? 4 : 8));
    if (tag === Tag.False || tag === Tag.True) return tag === Tag.True;
    return tag === Tag.Nil ? undefined : fail('Bad data format in input.');
  }

  private readBytes(size: number): string {
    if (this.offset + size > this.data.length) fail('Missing bytes in input.');
    return this.data.slice(this.offset, (this.offset += size));
  }

  private readUnsigned(size: number): number {
    return unpackInteger(this.readBytes(size), false);
  }

  private readArray(count: number, depth: number): Table {
    const table = new Table();
    for (let index = 1; index <= count; index++) table.set(index, this.readValue(depth + 1));
    return table;
  }

  private readMap(count: number, depth: number): Table {
    const table = new Table();
    for (let i = 0; i < count; i++) {
      const key = this.readValue(depth + 1);
      const value = this.readValue(depth + 1);
      checkKey(key);
      table.set(key, value);
    }
    return table;
  }
}

/**
 * With no limit and no offset, returns all values. Otherwise the values follow the next offset, which is -1 at the end.
 */
function unpack(data: string, limit: number, offset: number): Value[] {
  if (offset < 0 || limit < 0) fail(`Invalid request to unpack with offset of ${offset} and limit of ${data.length}.`);
  if (offset > data.length) fail(`Start offset ${offset} greater than input length ${data.length}.`);
  const isUnpackingAll = limit === 0 && offset === 0;
  const unpacker = new Unpacker(data, offset);
  const values: Value[] = [];
  while (unpacker.offset < data.length && (isUnpackingAll || values.length < limit)) {
    if (values.push(unpacker.readValue(0)) > MAX_RESULTS) fail('stack overflow (too many return values at once)');
  }
  return isUnpackingAll ? values : [unpacker.offset < data.length ? unpacker.offset : -1, ...values];
}

export const cmsgpack: Library = {
  pack(...args) {
    if (args.length === 0) throwBadArgument(-1, 'MessagePack pack needs input.');
    const out = new StringBuilder();
    for (const value of args) pack(out, value, 0);
    return out.finish();
  },
  unpack: (...args) => unpack(getStringArg(args, 0), 0, 0),
  unpack_one: (...args) => unpack(getStringArg(args, 0), 1, getInt32Arg(args, 1, 0)),
  unpack_limit: (...args) => unpack(getStringArg(args, 0), getInt32Arg(args, 1), getInt32Arg(args, 2, 0)),
};
