/** The methods for sorted sets. */

import {
  appendKeywords,
  type Command,
  createOptionsEncoder,
  defineBlockingPop,
  defineCommand,
  defineInterCard,
  defineMultiPops,
  definePositional,
  defineScan,
  defineWithCount,
  defineWithKey,
  defineWithKeyAndValues,
  defineWithMember,
  encodeFlag,
  encodeLimit,
  IF_EXISTS,
  type InferOptions,
  type Key,
  type OneOrMore,
  prefixWithCount,
  toArray,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

/** A rank or a score, or text such as `(5`, `-inf` or `[a`. */
type Bound = number | string | Buffer;
export interface ScoredMember {
  member: Value;
  score: number;
}

const ADD = { ...IF_EXISTS, gt: encodeFlag, lt: encodeFlag };
const encodeAddOptions = createOptionsEncoder({ ...ADD, ch: encodeFlag });
const encodeIncrOptions = createOptionsEncoder(ADD);
const encodeRangeOptions = createOptionsEncoder({
  byScore: encodeFlag,
  byLex: encodeFlag,
  rev: encodeFlag,
  limit: encodeLimit,
});
const encodeLimitOption = createOptionsEncoder({ limit: encodeLimit });
const encodeCombineOptions = createOptionsEncoder({
  weights: (weights: readonly number[]) => ['WEIGHTS', ...weights],
  aggregate: (mode: 'SUM' | 'MIN' | 'MAX') => ['AGGREGATE', mode],
});
const scored = readers.pairs(readers.tuple({ member: readers.text, score: readers.double }));
const popped = readers.nullable(readers.tuple({ key: readers.text, member: readers.text, score: readers.double }));
const ranked = readers.nullable(readers.tuple({ rank: readers.count, score: readers.double }));
const mpop = defineMultiPops<'MIN' | 'MAX', { key: readers.Text; members: ReturnType<typeof scored> } | null>(
  'ZMPOP',
  readers.nullable(readers.tuple({ key: readers.text, members: scored })),
);
const defineWithRange = definePositional<[key: Key, min: Bound, max: Bound]>();
const defineWithRanks = definePositional<[key: Key, start: number, stop: number]>();

const defineRange = <O>(name: string, encodeOptions: (options?: O) => Value[]) =>
  defineCommand(
    (key: Key, from: Bound, to: Bound, options?: O) => [name, key, from, to, ...encodeOptions(options)],
    readers.texts,
  );
const defineSetOperation = (name: string) =>
  defineCommand(
    (keys: OneOrMore<Key>, options?: InferOptions<typeof encodeCombineOptions>) => [
      name,
      ...prefixWithCount(keys),
      ...encodeCombineOptions(options),
    ],
    readers.texts,
  );
const defineStoredSetOperation = (name: string) =>
  defineCommand(
    (destination: Key, keys: OneOrMore<Key>, options?: InferOptions<typeof encodeCombineOptions>) => [
      name,
      destination,
      ...prefixWithCount(keys),
      ...encodeCombineOptions(options),
    ],
    readers.count,
  );
const appendWithScores = <P extends unknown[]>(base: Command<P>) => appendKeywords(base, 'WITHSCORES', scored);

const withoutScores = {
  zdiff: defineCommand((keys: OneOrMore<Key>) => ['ZDIFF', ...prefixWithCount(keys)], readers.texts),
  zinter: defineSetOperation('ZINTER'),
  zrandmemberCount: defineWithCount('ZRANDMEMBER', readers.texts),
  zrange: defineRange('ZRANGE', encodeRangeOptions),
  zrangebyscore: defineRange('ZRANGEBYSCORE', encodeLimitOption),
  zrank: defineWithMember('ZRANK', readers.nullable(readers.count)),
  zrevrange: defineWithRanks('ZREVRANGE', readers.texts),
  zrevrangebyscore: defineRange('ZREVRANGEBYSCORE', encodeLimitOption),
  zrevrank: defineWithMember('ZREVRANK', readers.nullable(readers.count)),
  zunion: defineSetOperation('ZUNION'),
};

export const sortedSets = {
  ...withoutScores,
  bzmpop: mpop.blocking,
  bzpopmax: defineBlockingPop('BZPOPMAX', popped),
  bzpopmin: defineBlockingPop('BZPOPMIN', popped),
  zadd: defineCommand(
    (key: Key, members: OneOrMore<ScoredMember>, options?: InferOptions<typeof encodeAddOptions>) => [
      'ZADD',
      key,
      ...encodeAddOptions(options),
      ...toArray(members).flatMap(({ score, member }) => [score, member]),
    ],
    readers.count,
  ),
  /** ZADD with INCR. Returns the new score, or null if an option prevented the change. */
  zaddIncr: defineCommand(
    (key: Key, by: number, member: Value, options?: InferOptions<typeof encodeIncrOptions>) => [
      'ZADD',
      key,
      ...encodeIncrOptions(options),
      'INCR',
      by,
      member,
    ],
    readers.nullable(readers.double),
  ),
  zcard: defineWithKey('ZCARD', readers.count),
  zcount: defineWithRange('ZCOUNT', readers.count),
  zdiffWithScores: appendWithScores(withoutScores.zdiff),
  zdiffstore: defineCommand(
    (destination: Key, keys: OneOrMore<Key>) => ['ZDIFFSTORE', destination, ...prefixWithCount(keys)],
    readers.count,
  ),
  zincrby: definePositional<[key: Key, by: number, member: Value]>()('ZINCRBY', readers.double),
  zinterWithScores: appendWithScores(withoutScores.zinter),
  zintercard: defineInterCard('ZINTERCARD', readers.count),
  zinterstore: defineStoredSetOperation('ZINTERSTORE'),
  zlexcount: defineWithRange('ZLEXCOUNT', readers.count),
  zmpop: mpop.nonBlocking,
  zmscore: defineWithKeyAndValues('ZMSCORE', readers.list(readers.nullable(readers.double))),
  zpopmax: defineWithKey('ZPOPMAX', readers.first(scored)),
  zpopmaxCount: defineWithCount('ZPOPMAX', scored),
  zpopmin: defineWithKey('ZPOPMIN', readers.first(scored)),
  zpopminCount: defineWithCount('ZPOPMIN', scored),
  zrandmember: defineWithKey('ZRANDMEMBER', readers.nullableText),
  zrandmemberWithScores: appendWithScores(withoutScores.zrandmemberCount),
  zrangeWithScores: appendWithScores(withoutScores.zrange),
  zrangebylex: defineRange('ZRANGEBYLEX', encodeLimitOption),
  zrangebyscoreWithScores: appendWithScores(withoutScores.zrangebyscore),
  zrangestore: defineCommand(
    (destination: Key, source: Key, from: Bound, to: Bound, options?: InferOptions<typeof encodeRangeOptions>) => [
      'ZRANGESTORE',
      destination,
      source,
      from,
      to,
      ...encodeRangeOptions(options),
    ],
    readers.count,
  ),
  zrankWithScore: appendKeywords(withoutScores.zrank, 'WITHSCORE', ranked),
  zrem: defineWithKeyAndValues('ZREM', readers.count),
  zremrangebylex: defineWithRange('ZREMRANGEBYLEX', readers.count),
  zremrangebyrank: defineWithRanks('ZREMRANGEBYRANK', readers.count),
  zremrangebyscore: defineWithRange('ZREMRANGEBYSCORE', readers.count),
  zrevrangeWithScores: appendWithScores(withoutScores.zrevrange),
  zrevrangebylex: defineRange('ZREVRANGEBYLEX', encodeLimitOption),
  zrevrangebyscoreWithScores: appendWithScores(withoutScores.zrevrangebyscore),
  zrevrankWithScore: appendKeywords(withoutScores.zrevrank, 'WITHSCORE', ranked),
  zscan: defineScan('ZSCAN', readers.page(scored)),
  zscanNoScores: defineScan('ZSCAN', readers.page(readers.texts), 'NOSCORES'),
  zscore: defineWithMember('ZSCORE', readers.nullable(readers.double)),
  zunionWithScores: appendWithScores(withoutScores.zunion),
  zunionstore: defineStoredSetOperation('ZUNIONSTORE'),
};
