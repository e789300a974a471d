/** The descriptor of the stream type. */
import { defineDataType } from '../../keyspace/data-type.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { BlockLimits } from './block.ts';
import { streamMemory } from './memory.ts';
import { streamCodec } from './rdb.ts';

export const streamType = defineDataType({
  name: 'stream',
  aclCategory: 'stream',
  encodings: [{ name: 'stream' }, { name: 'stream', memory: streamMemory }],
  rdb: streamCodec,
});

export function getBlockLimits({ types }: Keyspace): BlockLimits {
  return types.getSettings(streamType);
}
