/** A cache in front of a slower source: cache-aside, read-through and write-through. */
import { createArgumentError } from '../errors.ts';
import { validateOptions } from '../options.ts';
import { CacheEntries, ENTRY_VALIDATORS, type EntryOptions, encodeValue, type Loader } from './cache-entries.ts';
import type { Jsonified } from './json.ts';
import { type FilterOptions, KeyFilter } from './key-filter.ts';
import { type AnyClient, PatternStore } from './store.ts';
import * as validate from './validators.ts';

export interface CacheOptions<T> extends EntryOptions {
  /** Reads the source, for every `get` that is not passed its own loader. */
  load?: Loader<T>;
  /** Updates the source, for `set`. An undefined `value` means that the key is to be deleted. */
  write?: (key: string, value: T | undefined) => unknown;
  /** If false, `set` updates the cache only for a key that is already cached. */
  writeAllocate?: boolean;
  /** A Bloom filter that prevents loads of keys which cannot exist. See `fillFilter`. */
  filter?: FilterOptions;
}

export interface GetOptions<T> {
  load?: Loader<T>;
  signal?: AbortSignal;
}

const VALIDATORS = {
  ...ENTRY_VALIDATORS,
  load: validate.callback,
  write: validate.callback,
  writeAllocate: validate.boolean,
  filter: (value: unknown) => (typeof value === 'object' ? undefined : 'an object'),
};

export class Cache<T> {
  private readonly options: CacheOptions<T>;
  private readonly store: PatternStore;
  private readonly entries: CacheEntries;
  private readonly filter: KeyFilter | undefined;

  constructor(client: AnyClient, name: string, options: CacheOptions<T>) {
    this.options = validateOptions(options, VALIDATORS);
    this.store = new PatternStore(client, 'cache', name, options);
    this.entries = new CacheEntries(this.store, this.options);
    this.filter = options.filter && new KeyFilter(this.store, options.filter);
  }

  /** Resolves to undefined if the source has no such key. */
  async get(key: string, options: GetOptions<T> = {}): Promise<Jsonified<T> | undefined> {
    const { load = this.options.load, signal } = validateOptions(options, {
      load: validate.callback,
      signal: validate.signal,
    });
    if (!load) throw createArgumentError('Pass the option load to createCache or to get.');
    const { filter } = this;
    const mayExist = filter && (() => filter.mayExist(key));
    return this.entries.get({ key, keys: [this.getEntryKey(key)], load, mayExist }, signal);
  }

  /** Writes to the source, and then to the cache. */
  async set(key: string, value: T | undefined): Promise<void> {
    const { write, writeAllocate = true } = this.options;
    if (!write)
      throw createArgumentError('Pass the option write to createCache, or update the source and call invalidate.');
    const entryKey = this.getEntryKey(key);
    const json = encodeValue(value);
    await this.filter?.add([key]);
    await this.entries.writeThrough(entryKey, json, writeAllocate, () => write(key, value));
  }

  /** Call this after the source has changed, including for a new key. */
  async invalidate(key: string): Promise<void> {
    const entryKey = this.getEntryKey(key);
    await this.filter?.add([key]);
    await this.entries.deleteEntry(entryKey);
  }

  /** `keys` must be every key of the source. Afterwards, other keys are misses without a query to the source. */
  async fillFilter(keys: Iterable<string> | AsyncIterable<string>): Promise<void> {
    if (!this.filter) throw createArgumentError('fillFilter requires the option filter of createCache.');
    if (typeof keys === 'string')
      throw createArgumentError('fillFilter requires an iterable of all keys, not a string.');
    await this.filter.fill(keys);
  }

  private getEntryKey(key: string): string {
    return this.store.getKey('entry', validate.requireText(key, 'key'));
  }
}

export function createCache<T = unknown>(client: AnyClient, name: string, options: CacheOptions<T> = {}): Cache<T> {
  return new Cache(client, name, options);
}
