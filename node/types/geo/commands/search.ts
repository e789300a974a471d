/** Commands that find the members in an area, and reply with them or store them. */

import type { Call } from '../../../execution/call.ts';
import { type Command, type CommandSpec, defineCommand } from '../../../execution/command.ts';
import { defineKeyEvent, type KeyEvent } from '../../../keyspace/events.ts';
import { OUT_OF_ADDRESSES } from '../../../memory/heap.ts';
import type { Args } from '../../../protocol/args.ts';
import type { KeySpec } from '../../../protocol/key-specs.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { createIndexRange, getSortKeyArray, sortByKeys } from '../../../structures/sorting.ts';
import type { Value } from '../../../structures/value.ts';
import { OVERWRITES_KEY, propagateStoredResult, READS_KEY } from '../../sorted-set/commands/common.ts';
import { SortedSetReader } from '../../sorted-set/reader.ts';
import { ScoredList } from '../../sorted-set/scored-list.ts';
import { getSortedSetLimits, sortedSetType } from '../../sorted-set/type.ts';
import { Point } from '../geohash.ts';
import { type GeoMatch, searchArea } from '../search.ts';
import { replyDistance, replyPoint, UNIT_SYNTAX } from './coordinates.ts';
import { isStoreOption, Order, Query } from './query.ts';

const GEORADIUS_EVENT = defineKeyEvent('georadiusstore', 'z');
const GEOSEARCH_EVENT = defineKeyEvent('geosearchstore', 'z');
const ORDER_SYNTAX = '[ASC | DESC] [COUNT count [ANY]]';
const WITH_SYNTAX = '[WITHCOORD] [WITHDIST] [WITHHASH]';
const AREA_SYNTAX =
  `[FROMMEMBER member | FROMLONLAT longitude latitude] BYRADIUS radius ${UNIT_SYNTAX} | ` +
  `BYBOX width height ${UNIT_SYNTAX} | BYPOLYGON vertices longitude latitude [longitude latitude ...]`;

const membersToStore = new ScoredList();
const reader = new SortedSetReader();
const point = new Point();

function runSearch(call: Call, set: Value | undefined, query: Query, event: KeyEvent): void {
  try {
    if (set !== undefined) {
      const matches = findMatches(set, query);
      if (query.storeIndex === 0) return replyMatches(call.reply, set, query, matches);
      for (const { handle, meters } of matches) {
        const { buf, start, size, score } = reader.loadHandle(set, handle);
        membersToStore.add(buf, start, size, query.storesDistance ? meters / query.unitMeters : score);
      }
    }
    if (query.storeIndex === 0) call.reply.array(0);
    else storeMembers(call, query.storeIndex, event);
  } finally {
    membersToStore.clear();
  }
}

function findMatches(set: Value, query: Query): GeoMatch[] {
  const { order, count } = query;
  const matches = searchArea(set, query.createArea(), query.isAny ? count : Infinity);
  if (order === Order.AsFound) return count < matches.length ? matches.slice(0, count) : matches;
  const keys = getSortKeyArray(matches.length);
  const indexes = createIndexRange(matches.length);
  for (let i = 0; i < matches.length; i++)
    keys[i] = order === Order.NearestFirst ? matches[i].meters : -matches[i].meters;
  sortByKeys(indexes, keys);
  const sortedMatches: GeoMatch[] = [];
  for (let i = 0; i < Math.min(count, matches.length); i++) sortedMatches.push(matches[indexes[i]]);
  return sortedMatches;
}

function replyMatches(reply: RespWriter, set: Value, query: Query, matches: GeoMatch[]): void {
  const detailCount = Number(query.withDistance) + Number(query.withScore) + Number(query.withPoint);
  reply.array(matches.length);
  for (const { handle, meters } of matches) {
    reader.loadHandle(set, handle);
    if (detailCount > 0) reply.array(detailCount + 1);
    reply.bulk(reader.buf, reader.start, reader.size);
    if (query.withDistance) replyDistance(reply, meters / query.unitMeters);
    if (query.withScore) reply.integer(Math.trunc(reader.score));
    if (query.withPoint) replyPoint(reply, point.decode(reader.score));
  }
}

function storeMembers(call: Call, storeIndex: number, event: KeyEvent): void {
  const { db, args, reply, keyspace } = call;
  if (!keyspace.canStore(membersToStore.estimateStoredBytes())) throw OUT_OF_ADDRESSES;
  const positions = membersToStore.getSortedPositions();
  const destination = db.createDetachedEntry(args, storeIndex, sortedSetType);
  membersToStore.storeIn(destination, getSortedSetLimits(keyspace), positions);
  const old = db.findForWrite(args, storeIndex);
  db.storeResult(destination, old, event);
  reply.integer(positions.length);

  // Sines differ in their last bit between machines, so the result is propagated instead of the search.
  propagateStoredResult(call, storeIndex, old !== undefined, membersToStore, positions);
}

/** Returns the indexes of the source key and of the destination key of the last STORE or STOREDIST option. */
function findRadiusKeys(args: Args, optionsIndex: number): number[] {
  const keys = [1];
  for (let index = optionsIndex; index < args.count; index++) if (isStoreOption(args, index)) keys[1] = ++index;
  return keys;
}

/** Returns a command that may store, and its read-only variant. */
function defineRadiusCommands(name: string, centerDescription: string, byMember: boolean): Command[] {
  const optionsIndex = byMember ? 5 : 6;
  const syntax = `key ${byMember ? 'member' : 'longitude latitude'} radius ${UNIT_SYNTAX} ${WITH_SYNTAX} ${ORDER_SYNTAX}`;
  const createStoreKeySpec = (keyword: string): KeySpec => ({
    keyword,
    from: optionsIndex,
    take: 'one',
    flags: ['OW', 'update'],
  });
  const createBaseSpec = (mayStore: boolean): Pick<CommandSpec, 'arity' | 'acl' | 'run'> => ({
    arity: -optionsIndex,
    acl: ['geo'],
    run(call) {
      const set = call.db.find(call.args, 1, sortedSetType);
      runSearch(call, set, new Query(call.args, set).parseRadius(byMember, mayStore), GEORADIUS_EVENT);
    },
  });
  return [
    defineCommand({
      name,
      summary: `Lists or stores the members within a distance of ${centerDescription}.`,
      syntax: `${syntax} [STORE key | STOREDIST key]`,
      flags: ['write', 'denyoom'],
      keys: [READS_KEY, createStoreKeySpec('STORE'), createStoreKeySpec('STOREDIST')],
      findKeys: (args) => findRadiusKeys(args, optionsIndex),
      ...createBaseSpec(true),
    }),
    defineCommand({
      name: `${name}_RO`,
      summary: `Lists the members within a distance of ${centerDescription}.`,
      syntax,
      flags: ['readonly'],
      keys: [READS_KEY],
      ...createBaseSpec(false),
    }),
  ];
}

function runGeosearch(call: Call, stores: boolean): void {
  const set = call.db.find(call.args, stores ? 2 : 1, sortedSetType);
  runSearch(call, set, new Query(call.args, set).parseSearch(stores), GEOSEARCH_EVENT);
}

export const searchCommands = [
  ...defineRadiusCommands('GEORADIUS', 'a point', false),
  ...defineRadiusCommands('GEORADIUSBYMEMBER', 'one of them', true),
  defineCommand({
    name: 'GEOSEARCH',
    summary: 'Lists the members in a circle, a box or a polygon.',
    syntax: `key ${AREA_SYNTAX} ${ORDER_SYNTAX} ${WITH_SYNTAX}`,
    arity: -7,
    flags: ['readonly'],
    acl: ['geo'],
    keys: [READS_KEY],
    run: (call) => runGeosearch(call, false),
  }),
  defineCommand({
    name: 'GEOSEARCHSTORE',
    summary: 'Makes a sorted set of the members that GEOSEARCH would list.',
    syntax: `destination source ${AREA_SYNTAX} ${ORDER_SYNTAX} [STOREDIST]`,
    arity: -8,
    flags: ['write', 'denyoom'],
    acl: ['geo'],
    keys: [OVERWRITES_KEY, { first: 2, last: 2, flags: ['RO', 'access'] }],
    run: (call) => runGeosearch(call, true),
  }),
];
