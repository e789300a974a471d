/** Commands that add locations to a sorted set and read them. */

import { defineCommand } from '../../../execution/command.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { AddFlag, addMembers, getScoreArray, parseAddFlag } from '../../sorted-set/commands/add.ts';
import { finder, findMember, READS_KEY, UPDATES_KEY } from '../../sorted-set/commands/common.ts';
import { sortedSetType } from '../../sorted-set/type.ts';
import { getMetersBetween } from '../areas.ts';
import { Point } from '../geohash.ts';
import { parsePoint, parseUnit, replyDistance, replyPoint, UNIT_SYNTAX } from './coordinates.ts';

const GEOADD_FLAGS = AddFlag.Nx | AddFlag.Xx | AddFlag.Ch;
const READS_LOCATIONS = {
  flags: ['readonly'],
  isQuick: true,
  acl: ['geo'],
  keys: [READS_KEY],
  memberArgIndex: 2,
} as const;
const point = new Point();
const secondPoint = new Point();

/** Defines a command that calls `replyLocation` for each member, with undefined for a missing one. */
function defineLookup(name: string, summary: string, replyLocation: (reply: RespWriter, location?: Point) => void) {
  return defineCommand({
    name,
    summary,
    syntax: 'key [member ...]',
    arity: -2,
    ...READS_LOCATIONS,
    run({ db, args, reply }) {
      const entry = db.find(args, 1, sortedSetType);
      reply.array(args.count - 2);
      for (let index = 2; index < args.count; index++) {
        const isFound = entry !== undefined && findMember(entry, args, index);
        replyLocation(reply, isFound ? point.decode(finder.score) : undefined);
      }
    },
  });
}

export const locationCommands = [
  defineCommand({
    name: 'GEOADD',
    summary: 'Adds members to a sorted set, with their locations as scores.',
    syntax: 'key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]',
    arity: -5,
    flags: ['write', 'denyoom'],
    isQuick: true,
    acl: ['geo'],
    keys: [UPDATES_KEY],
    memberArgIndex: -1,
    run(call) {
      const { args, effects } = call;
      let flags: number = AddFlag.None;
      let first = 2;
      for (; first < args.count && parseAddFlag(args, first) & GEOADD_FLAGS; first++)
        flags |= parseAddFlag(args, first);
      const count = (args.count - first) / 3;
      if (count === 0 || !Number.isInteger(count) || (flags & AddFlag.Nx && flags & AddFlag.Xx)) throw SYNTAX_ERROR;
      const scores = getScoreArray(count);
      for (let i = 0; i < count; i++) scores[i] = parsePoint(args, first + 3 * i, point).score;
      if (!addMembers(call, flags, first, 3, scores)) return;
      effects.add('ZADD').args(args, 1, first);
      for (let i = 0; i < count; i++) effects.double(scores[i]).arg(args, first + 3 * i + 2);
    },
  }),
  defineLookup('GEOPOS', 'Replies with the longitudes and latitudes of members.', (reply, location) =>
    location === undefined ? reply.nullArray() : replyPoint(reply, location),
  ),
  defineLookup('GEOHASH', 'Replies with the standard geohashes of members.', (reply, location) =>
    location === undefined ? reply.null() : reply.bulkText(location.geohash),
  ),
  defineCommand({
    name: 'GEODIST',
    summary: 'Replies with the distance between two members.',
    syntax: `key member1 member2 [${UNIT_SYNTAX}]`,
    arity: -4,
    ...READS_LOCATIONS,
    run({ db, args, reply }) {
      if (args.count > 5) throw SYNTAX_ERROR;
      const unitMeters = args.count === 5 ? parseUnit(args, 4) : 1;
      const entry = db.find(args, 1, sortedSetType);
      if (entry === undefined || !findMember(entry, args, 2)) return reply.null();
      point.decode(finder.score);
      if (!findMember(entry, args, 3)) return reply.null();
      replyDistance(reply, getMetersBetween(point, secondPoint.decode(finder.score)) / unitMeters);
    },
  }),
];
