/**
 * A Lua table: an array part for the keys 1, 2, 3..., and the other keys in order of insertion.
 *
 * Where an array has holes, Lua's `#` depends on the capacity of the array part.
 * `capacity` tracks it, so that `#` finds the same border in the usual cases.
 * A removed key keeps its index until an insertion compacts the table, so a traversal may remove keys.
 */
import { allocate, createOutOfMemoryError } from './memory.ts';
import { fail, LuaError, type Value, vm } from './values.ts';

/** Up to this many keys, a linear search is faster than a Map. */
const MAX_SEARCHED_KEYS = 8;
const MAX_ARRAY_SLOTS = 2 ** 26;
/** The `keys` and `values` of every table until it gets its first key. */
const NO_ENTRIES: Value[] = [];

export const READ_ONLY = 'Attempt to modify a readonly table';

export class Table {
  readonly array: Value[];
  keys = NO_ENTRIES;
  values = NO_ENTRIES;
  metatable: Table | undefined = undefined;
  isReadOnly = false;
  private keyIndexes: Map<Value, number> | undefined = undefined;
  private removedKeyCount = 0;
  private capacity: number;

  constructor(array: Value[] = []) {
    this.array = array;
    this.capacity = array.length;
  }

  static of(fields: Record<string, Value>): Table {
    const table = new Table();
    for (const name in fields) table.set(name, fields[name]);
    return table;
  }

  static readOnly(fields: Record<string, Value>, metatable?: Table): Table {
    const table = Table.of(fields);
    table.metatable = metatable;
    table.isReadOnly = true;
    return table;
  }

  get(key: Value): Value {
    if (typeof key === 'number' && key >= 1 && key <= this.array.length && (key | 0) === key) {
      return this.array[key - 1];
    }
    const keyIndex = this.findKeyIndex(key);
    return keyIndex < 0 ? undefined : this.values[keyIndex];
  }

  /** `key` must be neither nil nor NaN. */
  set(key: Value, value: Value): void {
    if (this.isReadOnly) throw new LuaError(READ_ONLY);
    const { array } = this;
    if (typeof key === 'number' && key >= 1 && (key | 0) === key) {
      if (key <= array.length) {
        array[key - 1] = value;
        return;
      }
      if (value !== undefined && (key === array.length + 1 || key <= this.capacity) && this.get(key) === undefined) {
        return this.extendArray(key, value);
      }
    }
    const keyIndex = this.findKeyIndex(key);
    if (keyIndex >= 0) this.replaceValue(keyIndex, value);
    else if (value !== undefined) this.addKey(key, value);
  }

  /** Lua's `#`. */
  get length(): number {
    const { array, capacity } = this;
    if (capacity > 0 && this.get(capacity) === undefined) {
      let presentIndex = 0;
      let absentIndex = capacity;
      while (absentIndex - presentIndex > 1) {
        const middle = (presentIndex + absentIndex) >>> 1;
        if (middle > array.length || array[middle - 1] === undefined) absentIndex = middle;
        else presentIndex = middle;
      }
      return presentIndex;
    }
    let length = capacity;
    while (this.keys.length > 0 && this.get(length + 1) !== undefined) length++;
    vm.fuel -= length - capacity;
    return length;
  }

  /**
   * Returns the next cursor. Cursors run through the array part, then the other keys; -1 is both the start and the end.
   */
  advance(cursor: number): number {
    const end = this.array.length + this.keys.length;
    for (let next = cursor + 1; next < end; next++) {
      if (this.getValue(next) !== undefined) return next;
      vm.fuel--;
    }
    return -1;
  }

  getKey(cursor: number): Value {
    return cursor < this.array.length ? cursor + 1 : this.keys[cursor - this.array.length];
  }

  getValue(cursor: number): Value {
    return cursor < this.array.length ? this.array[cursor] : this.values[cursor - this.array.length];
  }

  getCursor(key: Value): number {
    if (key === undefined) return -1;
    if (typeof key === 'number' && key >= 1 && key <= this.array.length && (key | 0) === key) return key - 1;
    const keyIndex = this.findKeyIndex(key);
    if (keyIndex < 0) throw new LuaError("invalid key to 'next'");
    return this.array.length + keyIndex;
  }

  *entries(): Generator<[Value, Value]> {
    for (let cursor = this.advance(-1); cursor >= 0; cursor = this.advance(cursor)) {
      vm.fuel -= 4;
      yield [this.getKey(cursor), this.getValue(cursor)];
    }
  }

  /** Returns the number of keys, and the highest key: -1 unless all keys are positive integers. */
  countKeys(): { count: number; highestIndex: number } {
    let count = 0;
    let highestIndex = 0;
    for (let cursor = this.advance(-1); cursor >= 0; cursor = this.advance(cursor), count++) {
      const key = this.getKey(cursor);
      const isIndex = highestIndex >= 0 && typeof key === 'number' && key >= 1 && Number.isInteger(key);
      highestIndex = isIndex ? Math.max(highestIndex, key) : -1;
    }
    return { count, highestIndex };
  }

  private findKeyIndex(key: Value): number {
    if (this.keyIndexes !== undefined) return this.keyIndexes.get(key) ?? -1;
    const { keys } = this;
    for (let keyIndex = 0; keyIndex < keys.length; keyIndex++) if (keys[keyIndex] === key) return keyIndex;
    return -1;
  }

  private replaceValue(keyIndex: number, value: Value): void {
    this.removedKeyCount += Number(value === undefined) - Number(this.values[keyIndex] === undefined);
    this.values[keyIndex] = value;
  }

  /** Extends the array part to `key`, and moves the consecutive keys after it into the array. */
  private extendArray(key: number, value: Value): void {
    const { array } = this;
    while (array.length < key - 1) array.push(this.removeKeyedValue(array.length + 1));
    for (let next = value; next !== undefined; next = this.removeKeyedValue(array.length + 1)) array.push(next);
    if (array.length <= this.capacity) return;
    this.capacity = 2 ** (32 - Math.clz32(array.length - 1));
    if (this.capacity > MAX_ARRAY_SLOTS) throw createOutOfMemoryError();
    allocate(this.capacity * 8);
  }

  private removeKeyedValue(key: number): Value {
    const keyIndex = this.findKeyIndex(key);
    if (keyIndex < 0) return undefined;
    const value = this.values[keyIndex];
    this.replaceValue(keyIndex, undefined);
    return value;
  }

  private addKey(key: Value, value: Value): void {
    if (this.keys === NO_ENTRIES) {
      this.keys = [key];
      this.values = [value];
      return;
    }
    if (this.removedKeyCount * 2 > this.keys.length) {
      const { values } = this;
      this.keys = this.keys.filter((_, keyIndex) => values[keyIndex] !== undefined);
      this.values = values.filter((existingValue) => existingValue !== undefined);
      this.removedKeyCount = 0;
      this.keyIndexes = undefined;
    }
    if (this.keyIndexes === undefined && this.keys.length >= MAX_SEARCHED_KEYS) {
      this.keyIndexes = new Map(this.keys.map((existingKey, keyIndex) => [existingKey, keyIndex]));
    }
    this.keyIndexes?.set(key, this.keys.length);
    this.keys.push(key);
    this.values.push(value);
  }
}

export function checkKey(key: Value, site = vm.site): void {
  if (key === undefined) fail('table index is nil', site);
  if (Number.isNaN(key)) fail('table index is NaN', site);
}
