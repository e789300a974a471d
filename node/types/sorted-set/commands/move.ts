/** ZMOVE and ZMOVEMEMBER, which move members with their scores from one sorted set to another. */

import type { Call } from '../../../execution/call.ts';
import { type CommandSpec, defineCommand } from '../../../execution/command.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import type { KeyEvent } from '../../../keyspace/events.ts';
import type { Buf } from '../../../protocol/bytes.ts';
import { SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { PackedLimits } from '../../../structures/packed.ts';
import { findCountedList } from '../../shared/counted-list.ts';
import { BAD_COUNT } from '../../shared/multi-pop.ts';
import { SortedSetReader } from '../reader.ts';
import { getSortedSetSize, removeRanks } from '../sorted-set.ts';
import { getSortedSetLimits, sortedSetType } from '../type.ts';
import { AddFlag, NX_WITH_XX, parseAddFlag, ZADD_EVENT } from './add.ts';
import { acl, finder, findMember, ReplyShape, replyMembers } from './common.ts';
import { ZREM_EVENT } from './members.ts';
import { MIN, parseEnd } from './pop.ts';
import { RangeBy, SortedSetRange } from './range.ts';

const MOVE = {
  flags: ['write', 'denyoom'],
  acl,
  keys: [
    { first: 1, last: 1, flags: ['RW', 'access', 'delete'] },
    { first: 2, last: 2, flags: ['RW', 'update'] },
  ],
} satisfies Partial<CommandSpec>;

const reader = new SortedSetReader();
const range = new SortedSetRange();

/** The two sets of a move, and its change counts. */
class Transfer {
  readonly source: Entry;
  readonly destination: Entry;
  private readonly limits: PackedLimits;
  movedCount = 0;
  /** The number of members that were added to the destination or got a new score. */
  private changedCount = 0;

  constructor(source: Entry, destination: Entry, limits: PackedLimits) {
    this.limits = limits;
    this.source = source;
    this.destination = destination;
  }

  /** Returns undefined if the source is missing or is the destination. */
  static open({ db, args, keyspace }: Call): Transfer | undefined {
    const source = db.findForWrite(args, 1, sortedSetType);
    if (source === undefined) return undefined;
    const destination = db.findOrCreate(args, 2, sortedSetType);
    return destination.record === source.record
      ? undefined
      : new Transfer(source, destination, getSortedSetLimits(keyspace));
  }

  /** Adds a member to the destination unless NX or XX in `flags` forbids it. Returns true if it did. */
  putMember(buf: Buf, start: number, size: number, score: number, flags = AddFlag.None): boolean {
    const exists = finder.find(this.destination, buf, start, size);
    if (flags & (exists ? AddFlag.Nx : AddFlag.Xx)) return false;
    this.movedCount++;
    if (exists && finder.score === score) return true;
    if (exists) finder.rescore(this.destination, score);
    else finder.add(this.destination, this.limits, score);
    this.changedCount++;
    return true;
  }

  signalChanges({ db }: Call, sourceEvent: KeyEvent): void {
    db.signalModified(this.source, sourceEvent, this.movedCount);
    if (this.changedCount > 0) db.signalModified(this.destination, ZADD_EVENT, this.changedCount);
  }
}

const zmove = defineCommand({
  ...MOVE,
  name: 'ZMOVE',
  summary: 'Moves the members at one end, or in a range of scores, to another sorted set.',
  syntax: 'source destination MIN | MAX | BYSCORE min max [COUNT count]',
  arity: -4,
  run(call) {
    const { args, reply } = call;
    const end = args.count >= 6 && args.is(3, 'BYSCORE') ? undefined : parseEnd(args, 3);
    if (end === undefined) range.parse(args, 4, RangeBy.Score, false);
    const optionIndex = end === undefined ? 6 : 4;
    let maxCount = end === undefined ? Number.POSITIVE_INFINITY : 1;
    if (optionIndex < args.count) {
      if (optionIndex + 2 !== args.count || !args.is(optionIndex, 'COUNT')) throw SYNTAX_ERROR;
      maxCount = args.getIntInRange(optionIndex + 1, 1, Number.POSITIVE_INFINITY, BAD_COUNT);
    }
    const transfer = Transfer.open(call);
    if (transfer === undefined) return reply.nullArray();
    const { source } = transfer;
    if (end === undefined) range.resolve(source);
    const count = Math.min(maxCount, end === undefined ? range.count : getSortedSetSize(source));
    if (count === 0) return reply.nullArray();
    const isReversed = end !== undefined && end !== MIN;
    const firstRank = end === undefined ? range.from : isReversed ? getSortedSetSize(source) - count : 0;

    replyMembers(reply, reader.open(source, firstRank, count, isReversed), count, ReplyShape.Pairs);
    reader.open(source, firstRank, count);
    while (reader.next()) transfer.putMember(reader.buf, reader.start, reader.size, reader.score);
    removeRanks(source, firstRank, count);
    transfer.signalChanges(call, end?.event ?? ZREM_EVENT);
  },
});

const zmovemember = defineCommand({
  ...MOVE,
  name: 'ZMOVEMEMBER',
  summary: 'Moves the named members to another sorted set.',
  syntax: 'source destination [NX | XX] MEMBERS nummembers member [member ...]',
  arity: -6,
  run(call) {
    const { args, reply } = call;
    let flags: number = AddFlag.None;
    const members = findCountedList(args, 3, 'MEMBERS', (index) => {
      const flag = parseAddFlag(args, index);
      if (flag !== AddFlag.Nx && flag !== AddFlag.Xx) throw SYNTAX_ERROR;
      flags |= flag;
      return 1;
    });
    if (flags === (AddFlag.Nx | AddFlag.Xx)) throw NX_WITH_XX;
    const transfer = Transfer.open(call);
    if (transfer === undefined) return reply.nullArray();
    const replyStart = reply.size;
    for (let index = members.first; index < members.end; index++) {
      if (!findMember(transfer.source, args, index)) continue;
      const { score } = finder;
      if (!transfer.putMember(args.buf, args.getStart(index), args.getSize(index), score, flags)) continue;
      findMember(transfer.source, args, index);
      finder.remove(transfer.source);
      reply.array(2);
      reply.bulkArg(args, index);
      reply.double(score);
    }
    if (transfer.movedCount === 0) return reply.nullArray();
    reply.insertArrayHeader(replyStart, transfer.movedCount);
    transfer.signalChanges(call, ZREM_EVENT);
  },
});

export const memberMoveCommands = [zmove, zmovemember];
