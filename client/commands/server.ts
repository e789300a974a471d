/** The server methods that applications use. Other admin commands are sent with `call`. */

import {
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineWithoutArgs,
  type Entries,
  encodeNumber,
  flattenEntries,
  type InferOptions,
  type Key,
  type Many,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

const defineFlush = definePositional<[mode?: 'SYNC' | 'ASYNC']>();
const encodeUsageOptions = createOptionsEncoder({ samples: encodeNumber });

export const server = {
  configGet: defineCommand(
    (...patterns: Many<string>) => ['CONFIG', 'GET', ...patterns.flat()],
    readers.record(readers.string),
  ),
  configSet: defineCommand((settings: Entries) => ['CONFIG', 'SET', ...flattenEntries(settings)], readers.ok),
  dbsize: defineWithoutArgs('DBSIZE', readers.count),
  echo: definePositional<[message: Value]>()('ECHO', readers.text),
  flushall: defineFlush('FLUSHALL', readers.ok),
  flushdb: defineFlush('FLUSHDB', readers.ok),
  info: definePositional<string[]>()('INFO', readers.string),
  memoryUsage: defineCommand(
    (key: Key, options?: InferOptions<typeof encodeUsageOptions>) => [
      'MEMORY',
      'USAGE',
      key,
      ...encodeUsageOptions(options),
    ],
    readers.nullable(readers.count),
  ),
  ping: defineWithoutArgs('PING', readers.string as readers.Reader<'PONG'>),
  swapdb: definePositional<[a: number, b: number]>()('SWAPDB', readers.ok),
  time: defineWithoutArgs('TIME', readers.tuple({ seconds: readers.double, microseconds: readers.double })),
  wait: definePositional<[replicas: number, timeoutMs: number]>()('WAIT', readers.count),
  waitaof: definePositional<[local: 0 | 1, replicas: number, timeoutMs: number]>()(
    'WAITAOF',
    readers.tuple({ local: readers.count, replicas: readers.count }),
  ),
};
