/**
 * Readers convert a RESP2 or RESP3 reply to a method's result, and determine its type. As in a schema library, each
 * reader is named for the type that it returns.
 *
 * Three types are placeholders, which `Resolved` replaces according to a client's options: Text is a string or a
 * Buffer, Int is a number or a bigint, and Raw is any reply.
 */
import { ReplyError } from '../../node/protocol/errors.ts';
import type { Reply } from '../../node/protocol/reply-parser.ts';
import { SlotkeepError } from '../errors.ts';

export type Text = { readonly placeholder: 'text' };
export type Int = { readonly placeholder: 'int' };
export type Raw = { readonly placeholder: 'raw' };

/** An unconverted reply. An integer is a number if it is a safe integer, and otherwise a bigint. */
export type RawReply<S = string> =
  S | string | number | bigint | boolean | null | Error | RawReply<S>[] | Map<RawReply<S>, RawReply<S>>;

export type Resolved<T, S, N> = T extends Text
  ? S
  : T extends Int
    ? N
    : T extends Raw
      ? RawReply<S>
      : T extends Buffer
        ? T
        : T extends object
          ? { [K in keyof T]: Resolved<T[K], S, N> }
          : T;

export type Reader<T> = (reply: Reply, bigints: boolean) => T;
type Readers = Record<string, Reader<unknown>>;
type Read<R> = { -readonly [K in keyof R]: R[K] extends Reader<infer T> ? T : never };

const castReply = <T>(reply: Reply) => reply as T;

export const raw: Reader<Raw> = castReply;
export const text: Reader<Text> = castReply;
export const ok: Reader<'OK'> = castReply;
/** The reader for a command that sets `isBinary`. */
export const bytes: Reader<Buffer> = castReply;
/** The reader for a value that is never binary, such as an id or a cursor. */
export const string: Reader<string> = (reply) => String(reply);
export const boolean: Reader<boolean> = (reply) => reply === 1 || reply === true;

/** Reads a count, a length or an index. */
export function count(reply: Reply): number {
  if (typeof reply !== 'bigint') return reply as number;
  const message = `The command ran, and its reply ${reply} is too large for a number. Use client.with({ bigints: true }).`;
  throw new SlotkeepError('UNSAFE_INTEGER', message);
}

export const int: Reader<Int> = (reply, bigints) => castReply(bigints ? BigInt(reply as number) : count(reply));

export function double(reply: Reply): number {
  return typeof reply === 'number' ? reply : Number(String(reply).replace('inf', 'Infinity'));
}

export function nullable<T>(read: Reader<T>): Reader<T | null> {
  return read === castReply ? read : (reply, bigints) => (reply === null ? null : read(reply, bigints));
}

export function list<T>(read: Reader<T>): Reader<T[]> {
  if (read === castReply) return castReply;
  return (reply, bigints) =>
    (reply as Reply[]).map((item) => {
      if (item instanceof ReplyError) throw item;
      return read(item, bigints);
    });
}

/** Wraps the reader of a list that the server sends as null when it is empty. */
export function orEmpty<T>(read: Reader<T[]>): Reader<T[]> {
  return (reply, bigints) => (reply === null ? [] : read(reply, bigints));
}

/** Reads an array into an object, whose keys are those of `readers` in order. */
export function tuple<R extends Readers>(readers: R): Reader<Read<R>> {
  const readerEntries = Object.entries(readers);
  return (reply, bigints) => {
    const result: Record<string, unknown> = {};
    for (let i = 0; i < readerEntries.length; i++)
      result[readerEntries[i][0]] = readerEntries[i][1]((reply as Reply[])[i], bigints);
    return result as Read<R>;
  };
}

/** Accepts a map, an array of pairs or a flat array. */
function toPairs(reply: Reply): Reply[][] {
  if (reply instanceof Map) return [...reply];
  const items = reply as Reply[];
  if (Array.isArray(items[0])) return items as Reply[][];
  return Array.from({ length: items.length / 2 }, (_, i) => [items[2 * i], items[2 * i + 1]]);
}

export function pairs<T>(readPair: Reader<T>): Reader<T[]> {
  return (reply, bigints) => toPairs(reply).map((pair) => readPair(pair, bigints));
}

export function record<T>(read: Reader<T>): Reader<Record<string, T>> {
  return (reply, bigints) => Object.fromEntries(toPairs(reply).map(([name, value]) => [name, read(value, bigints)]));
}

/** Reads a map with known fields, named in camel case. A missing field is read as null. */
export function fields<R extends Readers>(readers: R): Reader<Read<R>> {
  const normalizeName = (name: Reply) => String(name).replace(/[ _-]/g, '').toLowerCase();
  const read = tuple(readers);
  const names = Object.keys(readers).map(normalizeName);
  return (reply, bigints) => {
    const valuesByName = new Map(toPairs(reply).map(([name, value]) => [normalizeName(name), value]));
    return read(
      names.map((name) => valuesByName.get(name) ?? null),
      bigints,
    );
  };
}

export function first<T>(read: Reader<T[]>): Reader<T | null> {
  return (reply, bigints) => read(reply, bigints)[0] ?? null;
}

/** Reads one page of a scan. The cursor is "0" after the last page. */
export function page<T>(items: Reader<T[]>) {
  return tuple({ cursor: string, items });
}

export const texts = list(text);
export const nullableText = nullable(text);
