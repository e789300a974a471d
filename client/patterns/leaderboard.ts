/** Members ranked by score, in one sorted set. Equal scores share a rank: 1, 2, 2, 4. */
import { createIntegerValidator, type Validator, validateOptions } from '../options.ts';
import {
  type AnyClient,
  defineDeduplicatedScript,
  defineIdempotentScript,
  PatternStore,
  type RetryableScript,
  STORE_VALIDATORS,
  type StoreOptions,
} from './store.ts';
import * as validate from './validators.ts';

export interface LeaderboardOptions extends StoreOptions {
  /** Ranks lower scores first, as for race times. */
  lowestFirst?: boolean;
}

export interface LeaderboardEntry {
  member: string;
  score: number;
  /** Starts at 1. */
  rank: number;
}

export interface Page {
  standings: LeaderboardEntry[];
  memberCount: number;
  pageCount: number;
}

type Row = [member: string, score: string, rank: number];

const validateFinite: Validator = (value) => (Number.isFinite(value) ? undefined : 'a finite number');

/** Scores are returned as strings, since a Lua number is truncated to an integer in a reply. */
const BOARD_PRELUDE = `
local board, isLowestFirst, member = KEYS[1], ARGV[1] == '1', ARGV[2]
local function buildRow(member, score)
  local from, to = '(' .. score, '+inf'
  if isLowestFirst then from, to = '-inf', from end
  return {member, score, redis.call('ZCOUNT', board, from, to) + 1}
end
local function getRows(first, last)
  local range, rows = redis.call(isLowestFirst and 'ZRANGE' or 'ZREVRANGE', board, first, last, 'WITHSCORES'), {}
  for i = 1, #range, 2 do rows[#rows + 1] = buildRow(range[i], range[i + 1]) end
  return rows
end
local function getMemberRow()
  local score = redis.call('ZSCORE', board, member)
  return score and buildRow(member, score)
end
`;

const SET = defineDeduplicatedScript<Row>(
  `${BOARD_PRELUDE} redis.call('ZADD', board, ARGV[3], member) return getMemberRow()`,
);
const INCREMENT = defineDeduplicatedScript<Row>(
  `${BOARD_PRELUDE} redis.call('ZINCRBY', board, ARGV[3], member) return getMemberRow()`,
);
const SUBMIT = defineIdempotentScript<Row>(`${BOARD_PRELUDE}
redis.call('ZADD', board, isLowestFirst and 'LT' or 'GT', ARGV[3], member)
return getMemberRow()`);
const REMOVE = defineDeduplicatedScript<number>(`${BOARD_PRELUDE} return redis.call('ZREM', board, member)`);
const GET_ENTRY = defineIdempotentScript<Row | null>(`${BOARD_PRELUDE} return getMemberRow()`);
const PAGE = defineIdempotentScript<[Row[], number]>(
  `${BOARD_PRELUDE} return {getRows(ARGV[2], ARGV[3]), redis.call('ZCARD', board)}`,
);
const AROUND = defineIdempotentScript<Row[]>(`${BOARD_PRELUDE}
local index = redis.call(isLowestFirst and 'ZRANK' or 'ZREVRANK', board, member)
return index and getRows(math.max(index - ARGV[3], 0), index + ARGV[3]) or {}`);

function toEntry([member, score, rank]: Row): LeaderboardEntry {
  return { member, score: Number(score.replace('inf', 'Infinity')), rank };
}

export class Leaderboard {
  private readonly store: PatternStore;
  private readonly keys: string[];
  private readonly orderFlag: number;

  constructor(client: AnyClient, name: string, options: LeaderboardOptions) {
    const { lowestFirst } = validateOptions(options, { ...STORE_VALIDATORS, lowestFirst: validate.boolean });
    this.store = new PatternStore(client, 'board', name, options);
    this.keys = [this.store.getKey('scores')];
    this.orderFlag = lowestFirst ? 1 : 0;
  }

  set(member: string, score: number): Promise<LeaderboardEntry> {
    return this.updateScore(SET, member, score);
  }

  increment(member: string, by = 1): Promise<LeaderboardEntry> {
    return this.updateScore(INCREMENT, member, by);
  }

  /** Keeps the better of `score` and the member's current score. */
  submit(member: string, score: number): Promise<LeaderboardEntry> {
    return this.updateScore(SUBMIT, member, score);
  }

  async remove(member: string): Promise<boolean> {
    return (await this.store.run(REMOVE, this.keys, this.buildMemberArgs(member))) === 1;
  }

  async get(member: string): Promise<LeaderboardEntry | undefined> {
    const row = await this.store.run(GET_ENTRY, this.keys, this.buildMemberArgs(member));
    return row ? toEntry(row) : undefined;
  }

  /** `pageNumber` starts at 1. */
  async page(pageNumber: number, size = 10): Promise<Page> {
    validate.requireValid(pageNumber, 'page number', createIntegerValidator(1, 2 ** 32));
    validate.requireValid(size, 'page size', validate.batchSize);
    const first = (pageNumber - 1) * size;
    const [rows, memberCount] = await this.store.run(PAGE, this.keys, [this.orderFlag, first, first + size - 1]);
    return { standings: rows.map(toEntry), memberCount, pageCount: Math.ceil(memberCount / size) };
  }

  /** Returns `member`, with up to `distance` entries on either side. */
  async around(member: string, distance = 5): Promise<LeaderboardEntry[]> {
    validate.requireValid(distance, 'distance', createIntegerValidator(0, 500));
    return (await this.store.run(AROUND, this.keys, [...this.buildMemberArgs(member), distance])).map(toEntry);
  }

  private async updateScore(script: RetryableScript<Row>, member: string, score: number): Promise<LeaderboardEntry> {
    const args = [...this.buildMemberArgs(member), validate.requireValid(score, 'score', validateFinite)];
    return toEntry(await this.store.runNonEvictable(script, this.keys, args));
  }

  private buildMemberArgs(member: string): [number, string] {
    return [this.orderFlag, validate.requireText(member, 'member')];
  }
}

export function createLeaderboard(client: AnyClient, name: string, options: LeaderboardOptions = {}): Leaderboard {
  return new Leaderboard(client, name, options);
}
