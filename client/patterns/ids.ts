/**
 * Unique ids that increase with time and fit a signed 64-bit column: 43 bits of Unix milliseconds, then 20 of sequence.
 * The last id is stored, so ids keep increasing after a failover to a node whose clock is behind.
 */
import { createIntegerValidator, validateOptions } from '../options.ts';
import { type AnyClient, defineIdempotentScript, PatternStore, STORE_VALIDATORS, type StoreOptions } from './store.ts';
import * as validate from './validators.ts';

const SEQUENCE_BITS = 20n;
const validateCount = createIntegerValidator(1, 100_000);

/** Safe to repeat: a second run only leaves a gap. */
const RESERVE = defineIdempotentScript<[atMs: number, sequence: number]>(`
local stored = redis.call('HMGET', KEYS[1], 'atMs', 'sequence')
local atMs, sequence, count = tonumber(stored[1]) or 0, tonumber(stored[2]), ARGV[1]
if now > atMs then atMs, sequence = now, 0 end
if sequence + count > ${1n << SEQUENCE_BITS} then atMs, sequence = atMs + 1, 0 end
redis.call('HSET', KEYS[1], 'atMs', atMs, 'sequence', sequence + count)
return {atMs, sequence}`);

export class IdGenerator {
  private readonly store: PatternStore;

  constructor(client: AnyClient, name: string, options: StoreOptions) {
    this.store = new PatternStore(client, 'ids', name, validateOptions(options, STORE_VALIDATORS));
  }

  async next(): Promise<bigint> {
    return (await this.nextMany(1))[0];
  }

  /** Returns `count` consecutive ids, in one request. */
  async nextMany(count: number): Promise<bigint[]> {
    validate.requireValid(count, 'count', validateCount);
    const [atMs, sequence] = await this.store.runNonEvictable(RESERVE, [this.store.getKey('last')], [count]);
    return Array.from({ length: count }, (_, i) => (BigInt(atMs) << SEQUENCE_BITS) + BigInt(sequence + i));
  }

  /** Returns the time at which `id` was generated, by the server's clock. */
  timeOf(id: bigint): Date {
    return new Date(Number(id >> SEQUENCE_BITS));
  }
}

export function createIdGenerator(client: AnyClient, name: string, options: StoreOptions = {}): IdGenerator {
  return new IdGenerator(client, name, options);
}
