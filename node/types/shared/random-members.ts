/**
 * The count argument of SRANDMEMBER, HRANDFIELD and ZRANDMEMBER: that many distinct members or, if negative, samples
 * with replacement.
 */

import type { Random } from '../../platform/random.ts';
import { pickRandomIndex } from '../../platform/random.ts';
import type { Args } from '../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { INT64_MAX } from '../../protocol/numbers.ts';
import { reportProgress } from '../../protocol/progress.ts';
import { LARGE_REPLY_BYTES, type RespWriter } from '../../protocol/resp-writer.ts';

/** The size of the data does not bound a reply with replacement, so this limit does. It takes about a second. */
const MAX_SAMPLE_COUNT = 10_000_000;
const TOO_MANY_SAMPLES = new ReplyError(
  `ERR value is out of range, a negative count must be at least -${MAX_SAMPLE_COUNT}`,
);
const OUT_OF_RANGE = new ReplyError('ERR value is out of range');

/** A collection to sample from. A handle is any number that identifies one member: a rank, an offset or an address. */
export interface Population {
  readonly size: number;
  readonly random: Random;
  /** Visits every member once. */
  forEach(visit: (handle: number) => void): void;
  /** Returns a uniformly random member. Omit it if that takes linear time. */
  readonly pick?: () => number;
  /** Writes a member, followed by its value if values were requested. */
  write(handle: number): void;
}

/** Parses `count [option]` from argument 2 on. The `option`, such as WITHVALUES, is present if `args.count` is 4. */
export function parseRandomCount(args: Args, option?: string): number {
  if (option === undefined && args.count > 3) throw SYNTAX_ERROR;
  const count = args.getIntInRange(2, -INT64_MAX, INT64_MAX);
  if (option === undefined || args.count === 3) return count;
  if (args.count > 4 || !args.is(3, option)) throw SYNTAX_ERROR;
  if (Math.abs(count) >= 2 ** 62) throw OUT_OF_RANGE;
  return count;
}

/**
 * Writes the complete reply. `population` is undefined for a missing key. With values, RESP3 gets an array of pairs and
 * RESP2 a flat array.
 */
export function replyRandomMembers(
  reply: RespWriter,
  population: Population | undefined,
  count: number,
  withValues = false,
): void {
  if (population === undefined) return reply.array(0);
  if (count < -MAX_SAMPLE_COUNT) throw TOO_MANY_SAMPLES;
  const memberCount = count < 0 && population.size > 0 ? -count : Math.min(Math.abs(count), population.size);
  const usesPairs = withValues && reply.resp3;
  reply.array(withValues && !usesPairs ? memberCount * 2 : memberCount);
  if (memberCount === 0) return;
  const write = (handle: number) => {
    reportProgress();
    if (usesPairs) reply.array(2);
    population.write(handle);
  };
  if (count < 0) writeWithReplacement(reply, population, memberCount, write);
  else sampleDistinct(population, memberCount, write);
}

type Write = (handle: number) => void;

function writeWithReplacement(reply: RespWriter, population: Population, count: number, write: Write): void {
  const { pick, random } = population;
  if (pick !== undefined && count <= population.size) {
    for (let i = 0; i < count; i++) write(pick());
    return;
  }
  const handles: number[] = [];
  population.forEach((handle) => void handles.push(handle));
  let remainingCount = count;
  for (; remainingCount > 0 && reply.size <= LARGE_REPLY_BYTES; remainingCount--)
    write(handles[pickRandomIndex(random, handles.length)]);
  if (remainingCount > 0)
    for (const index of sampleAndMeasure(reply, random, handles, remainingCount, write)) write(handles[index]);
}

/**
 * Samples `count` indexes of `handles`, and checks that their total size fits the reply. A member is measured by
 * writing it and truncating the reply.
 */
function sampleAndMeasure(
  reply: RespWriter,
  random: Random,
  handles: number[],
  count: number,
  write: Write,
): Uint32Array {
  const sampled = new Uint32Array(count);
  const sizes = new Uint32Array(handles.length);
  const start = reply.size;
  let sizeBytes = 0;
  for (let i = 0; i < count && sizeBytes <= reply.remainingBytes; i++) {
    const index = pickRandomIndex(random, handles.length);
    if (sizes[index] === 0) {
      write(handles[index]);
      sizes[index] = reply.size - start;
      reply.size = start;
    }
    reportProgress();
    sampled[i] = index;
    sizeBytes += sizes[index];
  }
  reply.ensureCapacity(sizeBytes);
  return sampled;
}

/** Every subset of `count` members is equally likely. */
export function sampleDistinct(population: Population, count: number, visit: (handle: number) => void): void {
  const { pick, random, size } = population;
  if (pick !== undefined && count * 10 <= size) {
    const sampled = new Set<number>();
    while (sampled.size < count) sampled.add(pick());
    for (const handle of sampled) visit(handle);
    return;
  }
  let neededCount = count;
  let unvisitedCount = size;
  population.forEach((handle) => {
    if (random.nextFraction() * unvisitedCount-- >= neededCount) return;
    neededCount--;
    visit(handle);
  });
}
