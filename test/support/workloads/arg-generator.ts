/** Seeded random choices, and the pools of keys and arguments that all families use. Strings are byte strings. */
import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { mersenne } from 'pure-rand/generator/mersenne';

const INTEGER_EDGES = [
  ...['9223372036854775807', '-9223372036854775808', '9223372036854775806', '-9223372036854775807'],
  ...['9007199254740991', '9007199254740993', '-9007199254740993', '2147483647', '2147483648', '-2147483649'],
  ...['4294967296', '32767', '32768', '-32769', '127', '128', '-129'],
];
const NOT_INTEGERS = ['', 'x', '1.5', '+1', '01', '-0', ' 1', '1 ', '9223372036854775808', '-9223372036854775809'];
const FLOAT_EDGES = ['inf', '-inf', '+inf', '0.1', '1e3', '-1.5e-7', '1e100', '.5', '3.', '1000.1', '9007199254740993'];
const NOT_FLOATS = ['', 'x', 'nan', '1e', '1.2.3', '1 ', '--1'];
const EDGE_CASE_TEXTS = ['', ' ', '\0', '\r\n', '\xff\xfe\x80', 'a\0b', '*', '007', '-0', '1.0'];
const PATTERNS = ['*', '*1', 'm*', 'm?', '[a-m]*', '[^m]*', '*:[01]', '\\*', '?', '', '*[0-3]*', '[', 'm[2-'];
const SHARED_KEYS = ['shared', '', 'odd\0\xff\r\n', `long:${'k'.repeat(130)}`];
const KEYS_PER_FAMILY = 4;
/** The year 2200, later than any `nextTtlSeconds` reaches. */
const FAR_FUTURE_SECONDS = 7_258_118_400;
/** A prime, so that any stride visits all its residues. */
const DISTINCT_TTLS = 10_007;

function listFamilyKeys(family: string): string[] {
  return Array.from({ length: KEYS_PER_FAMILY }, (_, i) => `${family}:${i}`);
}

/** Returns every key that a run of `families` may use. */
export function listKeys(families: readonly string[]): string[] {
  return [...families.flatMap(listFamilyKeys), ...SHARED_KEYS];
}

export class ArgGenerator {
  /** The family whose generator is running. */
  family = '';
  private readonly allKeys: string[];
  private readonly generator: ReturnType<typeof mersenne>;
  private ttlCount = 0;

  constructor(seed: number, families: readonly string[]) {
    this.generator = mersenne(seed);
    this.allKeys = listKeys(families);
  }

  /** From `min` to `max`, both inclusive. */
  nextInt(min: number, max: number): number {
    return uniformInt(this.generator, min, max);
  }

  nextBoolean(probability: number): boolean {
    return this.nextInt(0, 9999) < probability * 10_000;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.nextInt(0, choices.length - 1)];
  }

  /** Returns between `min` and `max` results of `generate`, flattened. */
  repeat<T>(min: number, max: number, generate: () => T | T[]): T[] {
    return Array.from({ length: this.nextInt(min, max) }).flatMap(generate);
  }

  /** Returns `args` with `probability`, otherwise an empty array, to spread into a command. */
  optionally<T>(probability: number, ...args: T[]): T[] {
    return this.nextBoolean(probability) ? args : [];
  }

  /** Usually one of the family's own keys, so that values grow; occasionally any key, so that types collide. */
  nextKey(): string {
    return this.nextBoolean(0.9) ? this.pick(listFamilyKeys(this.family)) : this.nextAnyKey();
  }

  nextAnyKey(): string {
    return this.pick(this.allKeys);
  }

  /** A field or a member, from a pool small enough to repeat. A few are too long for a packed value. */
  nextMember(): string {
    if (this.nextBoolean(0.02)) return `m${this.nextInt(0, 2)}${'-'.repeat(this.pick([30, 31, 70, 300]))}`;
    if (this.nextBoolean(0.06)) return this.pick(this.nextBoolean(0.5) ? EDGE_CASE_TEXTS : INTEGER_EDGES);
    return this.nextBoolean(0.25) ? String(this.nextInt(-3, 12)) : `m${this.nextInt(0, 19)}`;
  }

  /** Text or a number, with sizes near those at which layouts change. */
  nextValue(): string {
    if (this.nextBoolean(0.3)) return this.nextBoolean(0.7) ? this.nextIntegerArg() : this.nextFloatArg();
    if (this.nextBoolean(0.8)) return this.nextMember();
    const size = this.nextBoolean(0.9) ? this.nextInt(1, 140) : this.pick([255, 256, 4095, 4096, 20_000]);
    return ''.padEnd(size, this.repeat(1, 9, () => this.pick([...'abcd\0\xff'])).join(''));
  }

  /** Usually from `min` to `max`; sometimes at the limit of an integer width, or not an integer. */
  nextIntegerArg(min = -20, max = 20): string {
    if (this.nextBoolean(0.88)) return String(this.nextInt(min, max));
    return this.pick(this.nextBoolean(0.7) ? INTEGER_EDGES : NOT_INTEGERS);
  }

  /** Like `nextIntegerArg` but never huge, for an argument that determines the size of a value or a reply. */
  nextCountArg(min = -2, max = 12): string {
    return this.nextBoolean(0.96) ? String(this.nextInt(min, max)) : this.pick(NOT_INTEGERS);
  }

  /** Usually small, with ties; sometimes infinite, extreme, or not a float. */
  nextFloatArg(): string {
    if (this.nextBoolean(0.85)) return String(this.nextInt(-40, 40) / this.pick([1, 1, 4, 10]));
    return this.pick(this.nextBoolean(0.75) ? FLOAT_EDGES : NOT_FLOATS);
  }

  nextPattern(): string {
    return this.pick(PATTERNS);
  }

  /** A time to live that is longer than the run. Any two are a day apart, so GT and LT never depend on the clock. */
  nextTtlSeconds(): number {
    return (1 + ((++this.ttlCount * 6151) % DISTINCT_TTLS)) * 100_000;
  }

  /** A time in `format`: usually far in the future, sometimes past, overflowing or malformed. */
  nextTimeArg(format: 'EX' | 'PX' | 'EXAT' | 'PXAT'): string {
    if (this.nextBoolean(0.1)) return this.pick(['0', '-1', 'x', '9223372036854775807', '-9223372036854775808']);
    if (format.endsWith('AT') && this.nextBoolean(0.1)) return this.pick(['1', '9223372036854775', '9223372036854776']);
    const seconds = format.endsWith('AT') ? FAR_FUTURE_SECONDS + this.nextInt(0, 3) : this.nextTtlSeconds();
    return String(format.startsWith('P') ? seconds * 1000 + this.pick([0, 499, 500]) : seconds);
  }

  /** EX, PX, EXAT or PXAT, and its time. */
  nextExpiryArgs(): string[] {
    const format = this.pick(['EX', 'PX', 'EXAT', 'PXAT'] as const);
    return [format, this.nextTimeArg(format)];
  }
}
