/** The interface between a data structure and the record that stores it. */
import type { Buf } from '../protocol/bytes.ts';

/**
 * The bytes of a value inside its key's record: `size` bytes from `start` in `buf`.
 *
 * In encoding 0 those bytes are the entire value, so it is freed and copied with its record. The other encodings
 * usually store a small root with the addresses of further allocations. A collection of size 0 is empty: a new
 * collection starts with that size, and its key is removed when it returns to it.
 *
 * Each method may move the record. Read `buf` and `start` again afterwards.
 */
export interface Value {
  readonly buf: Buf;
  readonly start: number;
  readonly size: number;
  /** An index into the `encodings` of the value's data type. */
  readonly encoding: number;
  /** Keeps the bytes that still fit; new bytes are uninitialized. Growth takes amortized constant time. */
  resize(size: number): void;
  /** Replaces `removeBytes` at `offset` within the value by `insertBytes` uninitialized bytes. */
  splice(offset: number, removeBytes: number, insertBytes: number): void;
  /** Like `resize`, and also sets the encoding. */
  convertEncoding(encoding: number, size: number): void;
}

/** Manages the allocations that a value owns outside its record. */
export interface MemoryMethods {
  /** Frees the allocations, yielding after every few hundred. The value is no longer in use. */
  release(value: Value): Generator<void>;
  /**
   * Passes a few hundred allocations to `relocate`, from `cursor` on, and returns the next cursor, or 0 at the end.
   * The value may change in any way between two calls, so any `cursor` must be safe.
   */
  compact(value: Value, cursor: number): number;
  /** Makes `target`, which is empty, a deep copy of `source`. */
  copy(source: Value, target: Value): void;
  /** Returns the total size of the allocations. It may be estimated from a sample. */
  getSizeBytes(value: Value): number;
}
