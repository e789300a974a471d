/** Position checks and padding for the commands that address single bits and fields. */

import type { Call } from '../../../execution/call.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import type { Int64 } from '../../../protocol/numbers.ts';
import { checkStringSize } from '../../string/size-limit.ts';
import { StringEncoding } from '../../string/string.ts';
import { stringType } from '../../string/type.ts';
import { clearFrom } from '../bits.ts';

export const SETBIT_EVENT = defineKeyEvent('setbit', '$');
export const BAD_POSITION = new ReplyError('ERR bit offset is not an integer or out of range');

/** Returns the bit position of field `index` of width `bits`. Throws if it is beyond a string of `maxBytes`. */
export function toBitPosition(maxBytes: number, index: Int64 | undefined, bits = 1): number {
  if (typeof index !== 'number' || index < 0 || index * bits >= maxBytes * 8) throw BAD_POSITION;
  return index * bits;
}

/** Creates the string in argument 1, or pads `old` with zeros, so that it has at least `bits` bits. */
export function growToFit({ db, args, keyspace }: Call, old: Entry | undefined, bits: number): Entry {
  const oldSize = old?.size ?? 0;
  const size = Math.max(Math.ceil(bits / 8), oldSize);
  if (size > oldSize) checkStringSize(keyspace, size);
  const entry = old ?? db.create(args, 1, stringType);
  if (size > oldSize || entry.encoding !== StringEncoding.Raw) entry.convertEncoding(StringEncoding.Raw, size);
  clearFrom(entry, oldSize);
  return entry;
}
