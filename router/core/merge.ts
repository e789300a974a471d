/**
 * Merges the replies of several shards into one. Elements are copied as bytes, which is exact in both RESP versions.
 */
import type { Buf } from '../../node/protocol/bytes.ts';
import { Byte, type Reply } from '../../node/protocol/reply-parser.ts';
import { writeTree } from '../../node/protocol/reply-tree.ts';
import type { CommandInfo } from './catalog.ts';
import { concatArrays, decodeReply, encodeError, encodeResp } from './codec.ts';
import { RouterError } from './errors.ts';
import { mergeInfo } from './merge-info.ts';
import { isSuccess, type Outcome } from './request.ts';

type Reducer = (a: number, b: number) => number;

const REDUCERS: Record<string, Reducer | undefined> = {
  agg_sum: (a, b) => a + b,
  agg_min: Math.min,
  agg_max: Math.max,
  agg_logical_and: (a, b) => Number(a !== 0 && b !== 0),
  agg_logical_or: (a, b) => Number(a !== 0 || b !== 0),
};

export function encodeMergeError({ message }: Error): Buf {
  return encodeError(`ERR cannot merge the replies: ${message}`);
}

/**
 * Returns the failure to report, if any. A write that reached only some shards must not be reported as not having run.
 */
function selectFailure(command: CommandInfo, outcomes: Outcome[]): Outcome | undefined {
  const failures = outcomes.filter((outcome): boolean => !isSuccess(outcome));
  const routerErrors = failures.filter((outcome) => outcome instanceof Error);
  if (failures.length === 0 || command.isIdempotent) return failures[0];
  const unknownOutcomeError = routerErrors.find(({ code }) => code === 'OUTCOME_UNKNOWN' || code === 'CLOSED');
  const failure = unknownOutcomeError ?? routerErrors[0] ?? failures[0];
  if (unknownOutcomeError || failures.length === outcomes.length) return failure;
  const { message } = failure instanceof Error ? failure : (decodeReply(failure) as Error);
  return new RouterError('PARTLY_FAILED', `The command ran only in part. The rest failed with: ${message}`);
}

export function mergeReplies(command: CommandInfo, outcomes: Outcome[], resp3: boolean): Outcome {
  const { responsePolicy } = command;
  if (responsePolicy === 'one_succeeded') return outcomes.find(isSuccess) ?? outcomes[0];
  const failure = selectFailure(command, outcomes);
  if (failure) return failure;
  const replies = outcomes as Buf[];
  if (responsePolicy === 'merge_info') {
    const text = mergeInfo(replies.map((reply) => String(decodeReply(reply))));
    return encodeResp((writer) => writer.verbatim(text), resp3);
  }
  if (responsePolicy === 'random_key') {
    const keyReplies = replies.filter((reply) => decodeReply(reply) !== null);
    return keyReplies[Math.floor(Math.random() * keyReplies.length)] ?? replies[0];
  }
  const reducer = REDUCERS[responsePolicy ?? ''];
  if (reducer) {
    const reduced = replies
      .map((reply) => decodeReply(reply, 0, reply.size, 'utf8'))
      .reduce((a, b) => reduceReplies(reducer, a, b));
    return encodeResp((writer) => writeTree(writer, reduced as number | number[]));
  }
  if (responsePolicy !== undefined || replies[0].bytes[0] !== Byte.Array) return replies[0];
  return concatArrays(replies);
}

function reduceReplies(reducer: Reducer, a: Reply, b: Reply): Reply {
  if (Array.isArray(a)) return a.map((element, i) => reduceReplies(reducer, element, (b as Reply[])[i]));
  return typeof a === 'number' ? reducer(a, Number(b)) : a;
}
