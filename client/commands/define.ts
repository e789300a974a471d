/**
 * Builds method definitions. Each has a function from its parameters to the command's arguments, and a reply reader.
 */
import type { Argument } from '../../router/core/index.ts';
import { createArgumentError } from '../errors.ts';
import { requireKnownOptions } from '../options.ts';
import type { Reader } from './replies.ts';

export type Key = string | Buffer;
export type Value = Argument;
export type Integer = number | bigint;
/** Rest parameters that may also be arrays, since a JavaScript call has a limit on its number of arguments. */
export type Many<T> = (T | readonly T[])[];
export type OneOrMore<T> = T | readonly T[];
/** Name-value pairs. The iterable form allows binary names. */
export type Entries = Readonly<Record<string, Value>> | Iterable<readonly [Key, Value]>;

export interface Command<Params extends unknown[] = never, Result = unknown> {
  readonly buildArgs: (...params: Params) => Value[];
  readonly read: Reader<Result>;
  /** True if the reply is decoded as Buffers, regardless of the `buffers` option. */
  readonly isBinary?: boolean;
}

export function defineCommand<Params extends unknown[], Result>(
  buildArgs: (...params: Params) => Value[],
  read: Reader<Result>,
): Command<Params, Result> {
  return { buildArgs, read };
}

/**
 * Defines a command whose parameters map one to one to its arguments. Trailing optional parameters may be undefined.
 */
export function definePositional<Params extends (Value | undefined)[]>() {
  return <Result>(name: string, read: Reader<Result>): Command<Params, Result> => {
    const nameParts = name.split(' ');
    return defineCommand((...params: Params) => {
      const args = [...nameParts, ...params];
      while (args.at(-1) === undefined) args.pop();
      return args as Value[];
    }, read);
  };
}

export const defineWithoutArgs = definePositional<[]>();

export function defineWithKey<Result>(name: string, read: Reader<Result>) {
  const nameParts = name.split(' ');
  return defineCommand((key: Key) => [...nameParts, key], read);
}

export function defineWithMember<Result>(name: string, read: Reader<Result>) {
  return defineCommand((key: Key, member: Value) => [name, key, member], read);
}

/** Defines a variant of `base` with additional trailing `keywords`, which change its reply. */
export function appendKeywords<Params extends unknown[], Result>(
  base: Command<Params>,
  keywords: string,
  read: Reader<Result>,
) {
  return defineCommand((...params: Params) => [...base.buildArgs(...params), ...keywords.split(' ')], read);
}

export function defineWithCount<Result>(name: string, read: Reader<Result>) {
  return defineCommand((key: Key, count: number) => [name, key, count], read);
}

export function defineWithDestination<Result>(name: string, read: Reader<Result>) {
  return defineCommand((destination: Key, ...keys: Many<Key>) => [name, destination, ...keys.flat()], read);
}

export function defineWithKeys<Result>(name: string, read: Reader<Result>) {
  return defineCommand((...keys: Many<Key>) => [name, ...keys.flat()], read);
}

export function defineWithKeyAndValues<Result>(name: string, read: Reader<Result>) {
  return defineCommand((key: Key, ...values: Many<Value>) => [name, key, ...values.flat()], read);
}

export function toArray<T>(input: OneOrMore<T>): T[] {
  return Array.isArray(input) ? input : [input as T];
}

/** Returns the number of values, followed by the values. */
export function prefixWithCount(input: OneOrMore<Value>): Value[] {
  const values = toArray(input);
  return [values.length, ...values];
}

export function flattenEntries(entries: Entries): Value[] {
  const pairs = typeof entries === 'object' && (Symbol.iterator in entries ? [...entries] : Object.entries(entries));
  if (pairs === false || !pairs.every((pair) => Array.isArray(pair) && pair.length === 2)) {
    throw createArgumentError('Names and values must be passed as an object, a Map or an array of pairs.');
  }
  return pairs.flat();
}

/** Rejects a number beyond 2^53, which is already rounded and would be formatted as yet another integer. */
export function requireSafeInteger(value: Integer): Integer {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw createArgumentError(`${value} is not a safe integer. Pass a bigint.`);
}

type OptionEncoder<T> = (value: T, keyword: string) => Value[];

export const encodeFlag: OptionEncoder<boolean> = (isSet, keyword) => (isSet ? [keyword] : []);
export const encodeValue: OptionEncoder<Value> = (value, keyword) => [keyword, value];
export const encodeNumber: OptionEncoder<number> = encodeValue;
export const encodeInteger: OptionEncoder<Integer> = (value, keyword) => [keyword, requireSafeInteger(value)];
export const encodeKey: OptionEncoder<Key> = encodeValue;
export const encodeLimit: OptionEncoder<{ offset: number; count: number }> = ({ offset, count }) => [
  'LIMIT',
  offset,
  count,
];

/**
 * Returns an encoder that writes optional arguments in the order of `spec`. An option's keyword is its name in upper
 * case.
 */
export function createOptionsEncoder<T>(
  spec: { [K in keyof T]: OptionEncoder<T[K]> },
): (input?: Partial<T>) => Value[] {
  const supportedOptions = (Object.keys(spec) as (keyof T & string)[]).map((name) => ({
    name,
    keyword: name.toUpperCase(),
  }));
  return (input) => {
    if (input === undefined) return [];
    requireKnownOptions(input, spec);
    let args: Value[] = [];
    for (const { name, keyword } of supportedOptions) {
      const value = input[name];
      if (value !== undefined) args = args.concat(spec[name](value as T[typeof name], keyword));
    }
    return args;
  };
}

export type InferOptions<F extends (options: never) => Value[]> = NonNullable<Parameters<F>[0]>;

export const EXPIRY = { ex: encodeInteger, px: encodeInteger, exAt: encodeInteger, pxAt: encodeInteger };
export const IF_EXISTS = { nx: encodeFlag, xx: encodeFlag };
export const SCAN = { match: encodeKey, count: encodeNumber };
export const encodeExpireOptions = createOptionsEncoder({ ...IF_EXISTS, gt: encodeFlag, lt: encodeFlag });
export const encodeGetExOptions = createOptionsEncoder({ ...EXPIRY, persist: encodeFlag });
export const encodeScanOptions = createOptionsEncoder(SCAN);
export const encodeCountOption = createOptionsEncoder({ count: encodeNumber });

export function defineScan<Result>(name: string, read: Reader<Result>, ...trailingArgs: string[]) {
  return defineCommand(
    (key: Key, cursor: string, options?: InferOptions<typeof encodeScanOptions>) => [
      name,
      key,
      cursor,
      ...encodeScanOptions(options),
      ...trailingArgs,
    ],
    read,
  );
}

/** Defines BLPOP, BRPOP, BZPOPMIN or BZPOPMAX. */
export function defineBlockingPop<Result>(name: string, read: Reader<Result>) {
  return defineCommand(
    (keys: OneOrMore<Key>, timeoutSeconds: number) => [name, ...toArray(keys), timeoutSeconds],
    read,
  );
}

/** Defines LMPOP or ZMPOP, and its blocking variant. */
export function defineMultiPops<End extends string, Result>(name: string, read: Reader<Result>) {
  const buildArgs = (keys: OneOrMore<Key>, end: End, options?: InferOptions<typeof encodeCountOption>) => [
    ...prefixWithCount(keys),
    end,
    ...encodeCountOption(options),
  ];
  return {
    nonBlocking: defineCommand((...params: Parameters<typeof buildArgs>) => [name, ...buildArgs(...params)], read),
    blocking: defineCommand(
      (keys: OneOrMore<Key>, end: End, timeoutSeconds: number, options?: InferOptions<typeof encodeCountOption>) => [
        `B${name}`,
        timeoutSeconds,
        ...buildArgs(keys, end, options),
      ],
      read,
    ),
  };
}

/** Defines SINTERCARD or ZINTERCARD. */
export function defineInterCard(name: string, read: Reader<number>) {
  const encodeLimitOption = createOptionsEncoder({ limit: encodeNumber });
  return defineCommand(
    (keys: OneOrMore<Key>, options?: InferOptions<typeof encodeLimitOption>) => [
      name,
      ...prefixWithCount(keys),
      ...encodeLimitOption(options),
    ],
    read,
  );
}
