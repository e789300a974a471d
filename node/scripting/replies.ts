/** Converts command replies to Lua values, and a script's result to a reply. */

import { type Buf, EMPTY_BUF } from '../protocol/bytes.ts';
import { ReplyError } from '../protocol/errors.ts';
import { toInt64 } from '../protocol/numbers.ts';
import type { RespWriter } from '../protocol/resp-writer.ts';
import { allocate, toLuaString } from './lua/memory.ts';
import { parseNumber, toBigInt } from './lua/numbers.ts';
import { Table } from './lua/table.ts';
import { truncateAtNul, type Value } from './lua/values.ts';

const MAX_RESULT_DEPTH = 1000;
/** Writing cannot yield, and a chain of tables that each contain the previous one twice expands exponentially. */
const MAX_RESULT_VALUES = 2 ** 24;
const TOO_MANY_VALUES = new ReplyError(`ERR The result of the script has more than ${MAX_RESULT_VALUES} values`);
const TOO_DEEP = new ReplyError('ERR reached lua stack limit');
const ELEMENT_BYTES = 48;
const COUNTED_ERROR_FIELD = 'ignore_error_stats_update';

const enum TypeByte {
  Cr = 13,
  Boolean = 35,
  Bulk = 36,
  Map = 37,
  BigNumber = 40,
  Array = 42,
  Status = 43,
  Double = 44,
  Minus = 45,
  Integer = 58,
  Verbatim = 61,
  Attribute = 124,
  Set = 126,
}

export function createTableWith(name: string, value: Value): Table {
  const table = new Table();
  table.set(name, value);
  return table;
}

/** Creates an error that is already in the statistics, so that it is not counted again if the script returns it. */
export function createCountedError(message: string): Table {
  return Table.of({ err: message, [COUNTED_ERROR_FIELD]: true });
}

export function isCounted(error: Value): boolean {
  return error instanceof Table && error.get(COUNTED_ERROR_FIELD) === true;
}

/** Parses RESP that the node's own handlers wrote, which is always complete and well-formed. */
export class ReplyReader {
  private buf = EMPTY_BUF;
  private offset = 0;

  read(buf: Buf): Value {
    this.buf = buf;
    this.offset = 0;
    return this.readValue();
  }

  private readValue(): Value {
    const typeByte = this.buf.bytes[this.offset++];
    if (typeByte === TypeByte.Integer) return this.readInteger();
    if (typeByte === TypeByte.Bulk) return this.readBulk();
    if (typeByte === TypeByte.Status) return createTableWith('ok', this.readLine());
    if (typeByte !== TypeByte.Array) return this.readUncommonValue(typeByte);
    const count = this.readInteger();
    if (count < 0) return false;
    allocate(count * ELEMENT_BYTES);
    const items: Value[] = [];
    for (let i = 0; i < count; i++) items.push(this.readValue());
    return new Table(items);
  }

  private readUncommonValue(typeByte: TypeByte): Value {
    if (typeByte === TypeByte.Map || typeByte === TypeByte.Set || typeByte === TypeByte.Attribute) {
      const table = new Table();
      for (let remainingCount = this.readInteger(); remainingCount > 0; remainingCount--) {
        allocate(2 * ELEMENT_BYTES);
        table.set(this.readValue(), typeByte === TypeByte.Set || this.readValue());
      }
      return typeByte === TypeByte.Attribute
        ? this.readValue()
        : createTableWith(typeByte === TypeByte.Map ? 'map' : 'set', table);
    }
    if (typeByte === TypeByte.Verbatim) {
      const text = this.readBulk() as string;
      return createTableWith('verbatim_string', Table.of({ string: text.slice(4), format: text.slice(0, 3) }));
    }
    const line = this.readLine();
    if (typeByte === TypeByte.Minus) return createCountedError(line);
    if (typeByte === TypeByte.Double) return createTableWith('double', parseNumber(line));
    if (typeByte === TypeByte.BigNumber) return createTableWith('big_number', line);
    return typeByte === TypeByte.Boolean ? line === 't' : undefined;
  }

  private readLine(): string {
    const { buf, offset: start } = this;
    while (buf.bytes[this.offset] !== TypeByte.Cr) this.offset++;
    const size = this.offset - start;
    this.offset += 2;
    return size === 2 && buf.view.getUint16(start) === 0x4f4b ? 'OK' : buf.getText(start, size);
  }

  private readInteger(): number {
    const { bytes } = this.buf;
    const isNegative = bytes[this.offset] === TypeByte.Minus;
    let offset = isNegative ? this.offset + 1 : this.offset;
    let value = 0;
    while (bytes[offset] !== TypeByte.Cr) value = value * 10 + (bytes[offset++] - 48);
    if (value > Number.MAX_SAFE_INTEGER) return Number(this.readLine());
    this.offset = offset + 2;
    return isNegative ? -value : value;
  }

  private readBulk(): string | false {
    const size = this.readInteger();
    if (size < 0) return false;
    this.offset += size + 2;
    return toLuaString(this.buf, this.offset - size - 2, size);
  }
}

function toSingleLine(text: string): string {
  return truncateAtNul(text).replace(/[\r\n]/g, ' ');
}

export class ResultWriter {
  /** True if the script has called `redis.setresp(3)`. */
  usesResp3 = false;
  private remainingValueCount = 0;
  private wasTooDeep = false;
  private readonly onError: (message: string, error: Table) => void;

  constructor(onError: (message: string, error: Table) => void) {
    this.onError = onError;
  }

  /** Throws a ReplyError if the result is too large. */
  writeResult(reply: RespWriter, value: Value): void {
    this.remainingValueCount = MAX_RESULT_VALUES;
    this.wasTooDeep = false;
    this.write(reply, value, 0);
  }

  private write(reply: RespWriter, value: Value, depth: number): void {
    if (--this.remainingValueCount < 0) throw TOO_MANY_VALUES;
    if (typeof value === 'number') {
      reply.integer(Math.abs(value) < 2 ** 53 ? Math.trunc(value) + 0 : (toInt64(toBigInt(value)) as bigint));
    } else if (typeof value === 'string') reply.bulkText(value);
    else if (value instanceof Table) this.writeTable(reply, value, depth + 1);
    else if (typeof value === 'boolean' && (value || this.usesResp3)) {
      if (this.usesResp3) reply.boolean(value);
      else reply.integer(1);
    } else reply.null();
  }

  private writeTable(reply: RespWriter, table: Table, depth: number): void {
    if (depth > MAX_RESULT_DEPTH) {
      // As in Valkey, a chain is truncated at the depth limit. A branching cycle would reach the limit endlessly.
      if (this.wasTooDeep) throw TOO_DEEP;
      this.wasTooDeep = true;
      return reply.error(TOO_DEEP.message);
    }
    if (table.keys.length > 0 && this.writeTypedTable(reply, table, depth)) return;
    // A key that follows the array part without a gap is always moved into it.
    const { array } = table;
    let count = 0;
    while (count < array.length && array[count] !== undefined) count++;
    reply.array(count);
    for (let i = 0; i < count; i++) this.write(reply, array[i], depth);
  }

  /** Writes a table that represents another reply type, such as `{err=...}`. Returns false for a plain array. */
  private writeTypedTable(reply: RespWriter, table: Table, depth: number): boolean {
    const error = table.get('err');
    const status = table.get('ok');
    if (typeof error === 'string') {
      reply.error(toSingleLine(error));
      this.onError(error, table);
    } else if (typeof status === 'string') reply.status(toSingleLine(status));
    else return this.writeResp3Type(reply, table, depth);
    return true;
  }

  private writeResp3Type(reply: RespWriter, table: Table, depth: number): boolean {
    const [double, bigNumber, verbatim, map, set] = ['double', 'big_number', 'verbatim_string', 'map', 'set'].map(
      (name) => table.get(name),
    );
    const [format, text] = verbatim instanceof Table ? [verbatim.get('format'), verbatim.get('string')] : [];
    if (typeof double === 'number') reply.double(double);
    else if (typeof bigNumber === 'string') {
      if (reply.resp3) reply.rawText(`(${toSingleLine(bigNumber)}\r\n`);
      else reply.bulkText(toSingleLine(bigNumber));
    } else if (typeof format === 'string' && typeof text === 'string') {
      if (reply.resp3) reply.rawText(`=${text.length + 4}\r\n${format.slice(0, 3).padEnd(3)}:${text}\r\n`);
      else reply.bulkText(text);
    } else if (map instanceof Table) {
      reply.map(map.countKeys().count);
      for (const entry of map.entries()) for (const part of entry) this.write(reply, part, depth);
    } else if (set instanceof Table) {
      reply.set(set.countKeys().count);
      for (const [member] of set.entries()) this.write(reply, member, depth);
    } else return false;
    return true;
  }
}
