/** Metadata and reply writers that the sorted set commands share. */

import type { Call } from '../../../execution/call.ts';
import type { Args } from '../../../protocol/args.ts';
import type { KeySpec } from '../../../protocol/key-specs.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import type { Value } from '../../../structures/value.ts';
import type { SortedSetReader } from '../reader.ts';
import type { ScoredList } from '../scored-list.ts';
import { MemberFinder } from '../sorted-set.ts';

export const acl = ['sortedset'] as const;
export const READS_KEY: KeySpec = { first: 1, last: 1, flags: ['RO', 'access'] };
export const OVERWRITES_KEY: KeySpec = { first: 1, last: 1, flags: ['OW', 'update'] };
export const UPDATES_KEY: KeySpec = { first: 1, last: 1, flags: ['RW', 'update'] };
export const DELETES_FROM_KEY: KeySpec = { first: 1, last: 1, flags: ['RW', 'delete'] };

/** Keeps a propagated ZADD far below any server's limit on the argument count. */
const MEMBERS_PER_EFFECT = 1000;

export const finder = new MemberFinder();

/** Points `finder` at the member that an argument names. */
export function findMember(value: Value, args: Args, index: number): boolean {
  return finder.find(value, args.buf, args.getStart(index), args.getSize(index));
}

export const enum ReplyShape {
  Members,
  /** Member, score, member, score. */
  Flat,
  /** An array of two for each member. */
  Pairs,
}

/** Returns the reply shape with or without WITHSCORES. */
export function getReplyShape(reply: RespWriter, withScores: boolean): ReplyShape {
  if (!withScores) return ReplyShape.Members;
  return reply.resp3 ? ReplyShape.Pairs : ReplyShape.Flat;
}

export function replyHeader(reply: RespWriter, count: number, shape: ReplyShape): void {
  reply.array(shape === ReplyShape.Flat ? 2 * count : count);
}

export function replyMember(reply: RespWriter, member: SortedSetReader, shape: ReplyShape): void {
  if (shape === ReplyShape.Pairs) reply.array(2);
  reply.bulk(member.buf, member.start, member.size);
  if (shape !== ReplyShape.Members) reply.double(member.score);
}

/** Replies with the `count` members that `reader` was opened for. */
export function replyMembers(reply: RespWriter, reader: SortedSetReader, count: number, shape: ReplyShape): void {
  replyHeader(reply, count, shape);
  while (reader.next()) replyMember(reply, reader, shape);
}

/**
 * Propagates the members of `result` at `positions` instead of the command, for a replica that might compute another
 * result.
 */
export function propagateStoredResult(
  { args, effects }: Call,
  keyIndex: number,
  replacesKey: boolean,
  result: ScoredList,
  positions: number[],
): void {
  if (replacesKey) effects.del(args, keyIndex);
  for (let i = 0; i < positions.length; i++) {
    if (i % MEMBERS_PER_EFFECT === 0) effects.add('ZADD').arg(args, keyIndex);
    effects.double(result.scores[positions[i]]).arg(result.members, positions[i]);
  }
}
