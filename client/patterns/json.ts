/** Serializes the patterns' values as JSON, and describes the type that a value has when it is read back. */
import { createArgumentError, toSlotkeepError } from '../errors.ts';

type JsonValue = string | number | boolean | null | readonly JsonValue[] | { readonly [key: string]: JsonValue };

/** JSON omits these from an object, and writes null for them in an array. */
type Omitted = undefined | symbol | ((...args: never[]) => unknown);

/** The contents of these types are not enumerable properties, so JSON writes `{}`. */
type Opaque = ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | RegExp | ArrayBuffer | Promise<unknown>;

type Presence<Value> = unknown extends Value
  ? 'always'
  : [Value] extends [Omitted]
    ? 'never'
    : [Extract<Value, Omitted>] extends [never]
      ? 'always'
      : 'optional';

type KeysByPresence<T, Expected> = {
  [Key in keyof T as Key extends symbol ? never : Presence<T[Key]> extends Expected ? Key : never]: Jsonified<T[Key]>;
};

type Flatten<T> = { [Key in keyof T]: T[Key] };
type JsonifiedElement<T> = T extends Omitted ? null : Jsonified<T>;

/** The type of `JSON.parse(JSON.stringify(value))` for a value of type `T`. A Date, for example, becomes a string. */
export type Jsonified<T> = unknown extends T
  ? T
  : T extends JsonValue
    ? T
    : T extends { toJSON(): infer Result }
      ? Jsonified<Result>
      : T extends Omitted | bigint
        ? never
        : T extends Opaque
          ? Record<string, never>
          : T extends ArrayBufferView
            ? Record<string, number>
            : T extends readonly unknown[]
              ? { [Index in keyof T]: JsonifiedElement<T[Index]> }
              : Flatten<KeysByPresence<T, 'always'> & Partial<KeysByPresence<T, 'optional'>>>;

/** JSON would write null for these, which is not of the type that `Jsonified` declares. */
function rejectLossyValue(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const isLossy = typeof value === 'number' ? !Number.isFinite(value) : value === null && this[key] instanceof Date;
  if (!isLossy) return value;
  throw createArgumentError(`${this[key]}${key && ` at key ${JSON.stringify(key)}`} cannot be stored as JSON.`);
}

export function toJson(value: unknown): string {
  try {
    const json = JSON.stringify(value);
    if (json === undefined) throw createArgumentError(`A value of type ${typeof value} cannot be stored as JSON.`);
    // A replacer is several times slower, so it runs only if the output contains `null`.
    return json.includes('null') ? JSON.stringify(value, rejectLossyValue) : json;
  } catch (error) {
    throw toSlotkeepError(error, 'INVALID_ARGUMENT');
  }
}
