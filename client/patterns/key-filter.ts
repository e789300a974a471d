/** A Bloom filter of the keys in a cache's source. It rejects nothing until it has been filled. */
import { createIntegerValidator, validateOptions } from '../options.ts';
import { defineIdempotentScript, type PatternStore } from './store.ts';
import * as validate from './validators.ts';

export interface FilterOptions {
  /** The expected number of keys. The filter grows beyond it. */
  capacity: number;
  /** The false positive rate. */
  errorRate?: number;
}

const BATCH_SIZE = 500;

/** If the filter was evicted, its replacement is incomplete, so the `filled` marker is deleted. */
const ADD = defineIdempotentScript<null>(`
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('DEL', KEYS[2])
  redis.call('BF.RESERVE', KEYS[1], ARGV[1], ARGV[2])
end
for i = 3, #ARGV do redis.call('BF.ADD', KEYS[1], ARGV[i]) end`);

/**
 * A fill first sets a marker, which ADD deletes if it recreates the filter. The fill is valid only if the marker
 * remains.
 */
const BEGIN_FILL = defineIdempotentScript<null>(`redis.call('SET', KEYS[2], 'filling', 'NX')`);
const END_FILL = defineIdempotentScript<null>(`redis.call('SET', KEYS[2], 'filled', 'XX')`);

const MAY_EXIST = defineIdempotentScript<number>(`
if redis.call('GET', KEYS[2]) ~= 'filled' or redis.call('EXISTS', KEYS[1]) == 0 then return 1 end
return redis.call('BF.EXISTS', KEYS[1], ARGV[1])`);

export class KeyFilter {
  private readonly store: PatternStore;
  private readonly keys: string[];
  private readonly reserveArgs: number[];

  constructor(store: PatternStore, options: FilterOptions) {
    const validators = {
      capacity: createIntegerValidator(1, 2 ** 30),
      errorRate: validate.numberInRange(1e-9, 0.25),
    };
    const { capacity, errorRate = 0.01 } = validateOptions(options, validators);
    this.store = store;
    this.keys = [store.getKey('filter'), store.getKey('filter-state')];
    this.reserveArgs = [errorRate, validate.requireValid(capacity, 'option capacity', validators.capacity)];
  }

  async add(keys: string[]): Promise<void> {
    await this.store.run(ADD, this.keys, [...this.reserveArgs, ...keys]);
  }

  async fill(keys: Iterable<string> | AsyncIterable<string>): Promise<void> {
    await this.add([]);
    await this.store.run(BEGIN_FILL, this.keys);
    const batch: string[] = [];
    for await (const key of keys) {
      if (batch.push(validate.requireText(key, 'key')) === BATCH_SIZE) await this.add(batch.splice(0));
    }
    await this.add(batch);
    await this.store.run(END_FILL, this.keys);
  }

  async mayExist(key: string): Promise<boolean> {
    return (await this.store.run(MAY_EXIST, this.keys, [key])) === 1;
  }
}
