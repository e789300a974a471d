/** The descriptor of the Bloom filter type. */
import { defineDataType } from '../../keyspace/data-type.ts';
import { bloomMemory } from './bloom.ts';
import { bloomCodec } from './rdb.ts';

export const bloomType = defineDataType({
  name: 'MBbloom--',
  aclCategory: 'bloom',
  encodings: [{ name: 'raw' }, { name: 'raw', memory: bloomMemory }],
  rdb: bloomCodec,
});
