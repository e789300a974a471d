/** Strings in RDB. */

import { RdbType } from '../../codec/format.ts';
import { readLongString } from '../../codec/long-string.ts';
import type { RdbReader } from '../../codec/reader.ts';
import type { ValueCodec } from '../../codec/value-codec.ts';
import type { Steps } from '../../codec/writer.ts';
import type { Value } from '../../structures/value.ts';
import { readRoaringBitmap } from './rdb-roaring.ts';

export const stringCodec: ValueCodec = {
  getRdbType: () => RdbType.String,
  write: (out, { buf, start, size }) => out.writeLongString(buf, start, size),
  readers: { [RdbType.String]: readString, [RdbType.RoaringBitmap]: readRoaringBitmap },
};

function* readString(input: RdbReader, value: Value): Steps {
  yield* readLongString(input, (size) => {
    value.resize(size);
    return value;
  });
}
