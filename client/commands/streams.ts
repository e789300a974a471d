/** The methods for streams. */

import {
  appendKeywords,
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineWithKey,
  type Entries,
  encodeCountOption,
  encodeFlag,
  encodeInteger,
  encodeKey,
  encodeNumber,
  flattenEntries,
  type InferOptions,
  type Key,
  type Many,
  type OneOrMore,
  toArray,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

/** A stream, and the id after which to read it. */
export interface StreamPosition {
  key: Key;
  id: string;
}
export type Trim = ({ maxLen: number } | { minId: string }) & { approximate?: boolean; limit?: number };

const encodeTrimOptions = createOptionsEncoder({
  maxLen: encodeNumber,
  minId: encodeKey,
  approximate: () => [],
  limit: encodeNumber,
});

function encodeTrim(trim: Trim): Value[] {
  const args = encodeTrimOptions(trim);
  return trim.approximate ? args.toSpliced(1, 0, '~') : args;
}

const encodeAddOptions = createOptionsEncoder({ noMkStream: encodeFlag, trim: encodeTrim, id: (_: string) => [] });
const READ = { count: encodeNumber, block: encodeNumber };
const encodeReadOptions = createOptionsEncoder(READ);
const encodeReadGroupOptions = createOptionsEncoder({ ...READ, noAck: encodeFlag });
const encodeClaimOptions = createOptionsEncoder({
  idle: encodeNumber,
  time: encodeNumber,
  retryCount: encodeNumber,
  force: encodeFlag,
  lastId: encodeKey,
});
const encodeCreateOptions = createOptionsEncoder({ mkStream: encodeFlag, entriesRead: encodeInteger });
const encodeGroupIdOptions = createOptionsEncoder({ entriesRead: encodeInteger });
const encodeSetIdOptions = createOptionsEncoder({ entriesAdded: encodeInteger, maxDeletedId: encodeKey });
const encodePendingOptions = createOptionsEncoder({ idle: encodeNumber, consumer: (_: Key) => [] });

const values = readers.record(readers.text);
const entry = readers.tuple({ id: readers.string, fields: values });
const entries = readers.list(entry);
const ids = readers.list(readers.string);
const createStreamsReader = <T>(read: readers.Reader<T>) =>
  readers.orEmpty(readers.pairs(readers.tuple({ key: readers.text, entries: readers.list(read) })));
const defineWithGroup = definePositional<[key: Key, group: Key]>();
const defineWithConsumer = definePositional<[key: Key, group: Key, consumer: Key]>();
const STREAM_INFO = {
  length: readers.count,
  lastGeneratedId: readers.string,
  maxDeletedEntryId: readers.string,
  entriesAdded: readers.int,
  recordedFirstEntryId: readers.string,
};
const GROUP_INFO = {
  name: readers.text,
  lastDeliveredId: readers.string,
  entriesRead: readers.nullable(readers.int),
  lag: readers.nullable(readers.int),
};
const DELIVERY = { deliveredAtMs: readers.count, deliveries: readers.count };

function encodePositions(input: OneOrMore<StreamPosition>): Value[] {
  const positions = toArray(input);
  return ['STREAMS', ...positions.map(({ key }) => key), ...positions.map(({ id }) => id)];
}

const defineRange = (name: string) =>
  defineCommand(
    (key: Key, from: string, to: string, options?: InferOptions<typeof encodeCountOption>) => [
      name,
      key,
      from,
      to,
      ...encodeCountOption(options),
    ],
    readers.orEmpty(entries),
  );
const xclaim = defineCommand(
  (
    key: Key,
    group: Key,
    consumer: Key,
    minIdleMs: number,
    ids: OneOrMore<string>,
    options?: InferOptions<typeof encodeClaimOptions>,
  ) => ['XCLAIM', key, group, consumer, minIdleMs, ...toArray(ids), ...encodeClaimOptions(options)],
  entries,
);
const xautoclaim = defineCommand(
  (
    key: Key,
    group: Key,
    consumer: Key,
    minIdleMs: number,
    start: string,
    options?: InferOptions<typeof encodeCountOption>,
  ) => ['XAUTOCLAIM', key, group, consumer, minIdleMs, start, ...encodeCountOption(options)],
  readers.tuple({ nextId: readers.string, entries, deletedIds: ids }),
);

export const streams = {
  xack: defineCommand(
    (key: Key, group: Key, ...ids: Many<string>) => ['XACK', key, group, ...ids.flat()],
    readers.count,
  ),
  /** Returns the new entry's id, which is null only with `noMkStream`. */
  xadd: defineCommand(
    (key: Key, fields: Entries, options?: InferOptions<typeof encodeAddOptions>) => [
      'XADD',
      key,
      ...encodeAddOptions(options),
      options?.id ?? '*',
      ...flattenEntries(fields),
    ],
    readers.nullable(readers.string),
  ),
  xautoclaim,
  xautoclaimJustId: appendKeywords(
    xautoclaim,
    'JUSTID',
    readers.tuple({ nextId: readers.string, ids, deletedIds: ids }),
  ),
  xclaim,
  xclaimJustId: appendKeywords(xclaim, 'JUSTID', ids),
  xdel: defineCommand((key: Key, ...ids: Many<string>) => ['XDEL', key, ...ids.flat()], readers.count),
  xgroupCreate: defineCommand(
    (key: Key, group: Key, id: string, options?: InferOptions<typeof encodeCreateOptions>) => [
      'XGROUP',
      'CREATE',
      key,
      group,
      id,
      ...encodeCreateOptions(options),
    ],
    readers.ok,
  ),
  xgroupCreateconsumer: defineWithConsumer('XGROUP CREATECONSUMER', readers.boolean),
  xgroupDelconsumer: defineWithConsumer('XGROUP DELCONSUMER', readers.count),
  xgroupDestroy: defineWithGroup('XGROUP DESTROY', readers.boolean),
  xgroupSetid: defineCommand(
    (key: Key, group: Key, id: string, options?: InferOptions<typeof encodeGroupIdOptions>) => [
      'XGROUP',
      'SETID',
      key,
      group,
      id,
      ...encodeGroupIdOptions(options),
    ],
    readers.ok,
  ),
  xinfoConsumers: defineWithGroup(
    'XINFO CONSUMERS',
    readers.list(
      readers.fields({
        name: readers.text,
        pending: readers.count,
        idle: readers.count,
        inactive: readers.nullable(readers.count),
      }),
    ),
  ),
  xinfoGroups: defineWithKey(
    'XINFO GROUPS',
    readers.list(readers.fields({ ...GROUP_INFO, consumers: readers.count, pending: readers.count })),
  ),
  xinfoStream: defineWithKey(
    'XINFO STREAM',
    readers.fields({
      ...STREAM_INFO,
      groups: readers.count,
      firstEntry: readers.nullable(entry),
      lastEntry: readers.nullable(entry),
    }),
  ),
  xinfoStreamFull: defineCommand(
    (key: Key, options?: InferOptions<typeof encodeCountOption>) => [
      'XINFO',
      'STREAM',
      key,
      'FULL',
      ...encodeCountOption(options),
    ],
    readers.fields({
      ...STREAM_INFO,
      entries,
      groups: readers.list(
        readers.fields({
          ...GROUP_INFO,
          pelCount: readers.count,
          pending: readers.list(readers.tuple({ id: readers.string, consumer: readers.text, ...DELIVERY })),
          consumers: readers.list(
            readers.fields({
              name: readers.text,
              seenTime: readers.count,
              pelCount: readers.count,
              pending: readers.list(readers.tuple({ id: readers.string, ...DELIVERY })),
            }),
          ),
        }),
      ),
    }),
  ),
  xlen: defineWithKey('XLEN', readers.count),
  xpending: defineWithGroup(
    'XPENDING',
    readers.tuple({
      count: readers.count,
      firstId: readers.nullable(readers.string),
      lastId: readers.nullable(readers.string),
      consumers: readers.orEmpty(readers.list(readers.tuple({ name: readers.text, count: readers.double }))),
    }),
  ),
  xpendingRange: defineCommand(
    (
      key: Key,
      group: Key,
      from: string,
      to: string,
      count: number,
      options?: InferOptions<typeof encodePendingOptions>,
    ) => [
      'XPENDING',
      key,
      group,
      ...encodePendingOptions(options),
      from,
      to,
      count,
      ...(options?.consumer === undefined ? [] : [options.consumer]),
    ],
    readers.list(
      readers.tuple({ id: readers.string, consumer: readers.text, idleMs: readers.count, deliveries: readers.count }),
    ),
  ),
  xrange: defineRange('XRANGE'),
  xread: defineCommand(
    (from: OneOrMore<StreamPosition>, options?: InferOptions<typeof encodeReadOptions>) => [
      'XREAD',
      ...encodeReadOptions(options),
      ...encodePositions(from),
    ],
    createStreamsReader(entry),
  ),
  /** An entry that was deleted while it was pending has null for its fields. */
  xreadgroup: defineCommand(
    (
      group: Key,
      consumer: Key,
      from: OneOrMore<StreamPosition>,
      options?: InferOptions<typeof encodeReadGroupOptions>,
    ) => ['XREADGROUP', 'GROUP', group, consumer, ...encodeReadGroupOptions(options), ...encodePositions(from)],
    createStreamsReader(readers.tuple({ id: readers.string, fields: readers.nullable(values) })),
  ),
  xrevrange: defineRange('XREVRANGE'),
  xsetid: defineCommand(
    (key: Key, lastId: string, options?: InferOptions<typeof encodeSetIdOptions>) => [
      'XSETID',
      key,
      lastId,
      ...encodeSetIdOptions(options),
    ],
    readers.ok,
  ),
  xtrim: defineCommand((key: Key, trim: Trim) => ['XTRIM', key, ...encodeTrim(trim)], readers.count),
};
