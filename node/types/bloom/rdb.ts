/**
 * Bloom filters in RDB, as RedisBloom's module stores them. Each field has its tag before it.
 *
 *   value:   id of the module, items, filter count, options, expansion; filters; end
 *   filter:  capacity, error rate, hashes, bits per item, bits, 0, bitmap, items
 */

import { checkFormat } from '../../codec/format.ts';
import { readLongString } from '../../codec/long-string.ts';
import {
  createModuleCodec,
  expectModuleTag,
  ModuleTag,
  readDoubleField,
  readUnsignedField,
  writeDoubleField,
  writeUnsignedFields,
} from '../../codec/module.ts';
import type { RdbReader } from '../../codec/reader.ts';
import type { RdbWriter, Steps } from '../../codec/writer.ts';
import type { Value } from '../../structures/value.ts';
import { appendFilter, getBitmaps, getShape, initBloom, setLastItems } from './bloom.ts';
import { type BloomShape, isValidShape, MAX_HALVINGS, sumFilterField } from './shape.ts';

const INCONSISTENT = 'a Bloom filter is inconsistent, or larger than 1 GiB';

export const bloomCodec = createModuleCodec({
  typeName: 'MBbloom--',
  encodingVersion: 4,
  moduleName: 'RedisBloom',
  featureName: 'Bloom filters',
  write,
  read,
});

function* write(out: RdbWriter, value: Value): Steps {
  const shape = getShape(value);
  writeUnsignedFields(out, sumFilterField(shape, 'items'), shape.filters.length, shape.options, shape.expansion);
  for (const [i, { buf, start, size }] of getBitmaps(value).entries()) {
    const filter = shape.filters[i];
    writeUnsignedFields(out, filter.capacity);
    writeDoubleField(out, filter.errorRate);
    writeUnsignedFields(out, filter.hashes);
    writeDoubleField(out, filter.bitsPerItem);
    writeUnsignedFields(out, filter.bits, 0);
    out.writeLength(ModuleTag.String);
    yield* out.writeLongString(buf, start, size);
    writeUnsignedFields(out, filter.items);
    yield;
  }
}

function* read(input: RdbReader, value: Value): Steps {
  const itemCount = yield* readUnsignedField(input);
  const filterCount = yield* readUnsignedField(input);
  const shape: BloomShape = {
    options: yield* readUnsignedField(input),
    expansion: yield* readUnsignedField(input),
    filters: [],
  };
  checkFormat(filterCount <= MAX_HALVINGS && shape.expansion <= 0xffffffff, INCONSISTENT);
  initBloom(value, shape);
  while (shape.filters.length < filterCount) {
    const filter = {
      capacity: yield* readUnsignedField(input),
      errorRate: yield* readDoubleField(input),
      hashes: yield* readUnsignedField(input),
      bitsPerItem: yield* readDoubleField(input),
      bits: yield* readUnsignedField(input),
      items: 0,
    };
    shape.filters.push(filter);
    checkFormat((yield* readUnsignedField(input)) === 0 && isValidShape(shape), INCONSISTENT);
    yield* expectModuleTag(input, ModuleTag.String);
    yield* readLongString(input, (size) => {
      checkFormat(size * 8 === filter.bits, INCONSISTENT);
      return appendFilter(value, filter);
    });
    filter.items = yield* readUnsignedField(input);
    setLastItems(value, filter.items);
  }
  checkFormat(isValidShape(shape) && sumFilterField(shape, 'items') === itemCount, INCONSISTENT);
}
