/** The methods for bitmaps. */

import {
  defineCommand,
  definePositional,
  type Integer,
  type Key,
  type Many,
  requireSafeInteger,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

type Bit = 0 | 1;
export interface Field {
  /** Such as `u8` or `i64`. */
  type: `${'i' | 'u'}${number}`;
  /** In bits, or with a `#` prefix in multiples of the type's width. */
  offset: number | `#${number}`;
}
export type BitfieldOperation =
  | ({ op: 'GET' } & Field)
  | ({ op: 'SET' | 'INCRBY'; value: Integer } & Field)
  | { op: 'OVERFLOW'; mode: 'WRAP' | 'SAT' | 'FAIL' };
type Unit = 'BYTE' | 'BIT';

function encodeOperation(operation: BitfieldOperation): Value[] {
  if (operation.op === 'OVERFLOW') return [operation.op, operation.mode];
  const args = [operation.op, operation.type, operation.offset];
  return operation.op === 'GET' ? args : [...args, requireSafeInteger(operation.value)];
}

export const bitmaps = {
  bitcount: definePositional<[key: Key] | [key: Key, start: number, end: number, unit?: Unit]>()(
    'BITCOUNT',
    readers.count,
  ),
  bitfield: defineCommand(
    (key: Key, operations: readonly BitfieldOperation[]) => ['BITFIELD', key, ...operations.flatMap(encodeOperation)],
    readers.list(readers.nullable(readers.int)),
  ),
  bitfieldRo: defineCommand(
    (key: Key, fields: readonly Field[]) => [
      'BITFIELD_RO',
      key,
      ...fields.flatMap(({ type, offset }) => ['GET', type, offset]),
    ],
    readers.list(readers.int),
  ),
  bitop: defineCommand(
    (op: 'AND' | 'OR' | 'XOR' | 'NOT', destination: Key, ...keys: Many<Key>) => [
      'BITOP',
      op,
      destination,
      ...keys.flat(),
    ],
    readers.count,
  ),
  bitpos: definePositional<[key: Key, bit: Bit, start?: number, end?: number, unit?: Unit]>()('BITPOS', readers.count),
  getbit: definePositional<[key: Key, offset: number]>()('GETBIT', readers.count as readers.Reader<Bit>),
  setbit: definePositional<[key: Key, offset: number, bit: Bit]>()('SETBIT', readers.count as readers.Reader<Bit>),
};
