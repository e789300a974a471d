/** Numbers to and from the decimal text that RESP carries, by Valkey's rules. */
import { type Buf, writeText } from './bytes.ts';

/** An exact 64-bit integer: a number while that is safe, a bigint only beyond. */
export type Int64 = number | bigint;

export const INT64_MAX = 2n ** 63n - 1n;
export const INT64_MIN = -(2n ** 63n);
/** The length of "-9223372036854775808". */
export const MAX_INT64_CHARS = 20;

const enum Char {
  Minus = 45,
  Dot = 46,
  Zero = 48,
}
const enum Word {
  PlusInf = 0x2b696e66,
  MinusInf = 0x2d696e66,
}
const ALWAYS_SAFE_DIGITS = 15;

/** Returns the canonical form of `value`; undefined if it needs more than 64 bits. */
export function toInt64(value: bigint): Int64 | undefined {
  if (value > INT64_MAX || value < INT64_MIN) return undefined;
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) ? rounded : value;
}

/** Returns the exact sum; undefined on overflow. */
export function addInt64(a: Int64, b: Int64): Int64 | undefined {
  if (typeof a === 'number' && typeof b === 'number' && Number.isSafeInteger(a + b)) return a + b;
  return toInt64(BigInt(a) + BigInt(b));
}

/** Reads eight little-endian bytes. */
export function loadInt64({ view }: Buf, offset: number): Int64 {
  const rounded = view.getInt32(offset + 4, true) * 2 ** 32 + view.getUint32(offset, true);
  return Number.isSafeInteger(rounded) ? rounded : view.getBigInt64(offset, true);
}

/** Writes eight little-endian bytes. */
export function storeInt64(value: Int64, { view }: Buf, offset: number): void {
  if (typeof value !== 'number') return view.setBigInt64(offset, value, true);
  view.setUint32(offset, value >>> 0, true);
  view.setInt32(offset + 4, Math.floor(value / 2 ** 32), true);
}

/** Parses an integer in its canonical spelling: no plus sign, spaces, leading zeros or "-0". */
export function parseInt64(buf: Buf, start: number, size: number): Int64 | undefined {
  if (size === 0 || size > MAX_INT64_CHARS) return undefined;
  const bytes = buf.bytes;
  const end = start + size;
  const first = bytes[start] === Char.Minus ? start + 1 : start;
  if (first === end) return undefined;
  if (bytes[first] === Char.Zero) return size === 1 ? 0 : undefined;
  let value = 0;
  for (let offset = first; offset < end; offset++) {
    const digit = bytes[offset] - Char.Zero;
    if (digit < 0 || digit > 9) return undefined;
    value = value * 10 + digit;
  }
  if (value > Number.MAX_SAFE_INTEGER) return toInt64(BigInt(buf.getText(start, size)));
  return first === start ? value : -value;
}

/** Writes an integer in decimal, at most MAX_INT64_CHARS bytes, and returns the offset after it. */
export function writeInt64(value: Int64, to: Buf, toOffset: number): number {
  if (typeof value !== 'number') return writeText(value.toString(), to, toOffset);
  if (value < 0) {
    to.bytes[toOffset] = Char.Minus;
    return writeInt64(-value, to, toOffset + 1);
  }
  if (value < 1e9) return writeDigits(value | 0, countDigits(value | 0), to, toOffset);
  const high = Math.floor(value / 1e9);
  return writeDigits((value - high * 1e9) | 0, 9, to, writeInt64(high, to, toOffset));
}

function countDigits(value: number): number {
  let count = 1;
  for (let limit = 10; value >= limit && count < 9; limit = Math.imul(limit, 10)) count++;
  return count;
}

/** Writes `count` digits of a 31-bit number, with leading zeros, and returns the offset after them. */
export function writeDigits(value: number, count: number, to: Buf, toOffset: number): number {
  const bytes = to.bytes;
  let rest = value;
  for (let offset = toOffset + count - 1; offset >= toOffset; offset--) {
    const tens = (rest / 10) | 0;
    bytes[offset] = Char.Zero + rest - tens * 10;
    rest = tens;
  }
  return toOffset + count;
}

/** Writes `count` / 10,000 with four decimals, and returns the offset after them. */
export function writeTenThousandths(count: number, to: Buf, toOffset: number): number {
  if (count < 0) {
    to.bytes[toOffset] = Char.Minus;
    return writeTenThousandths(-count, to, toOffset + 1);
  }
  const integerPart = Math.floor(count / 10_000);
  const dotOffset = writeInt64(integerPart, to, toOffset);
  to.bytes[dotOffset] = Char.Dot;
  return writeDigits((count - integerPart * 10_000) | 0, 4, to, dotOffset + 1);
}

/** Returns the end of a decimal fraction without its trailing zeros, and without its point if no decimal remains. */
export function trimDecimals(buf: Buf, end: number): number {
  let last = end - 1;
  while (buf.bytes[last] === Char.Zero) last--;
  return buf.bytes[last] === Char.Dot ? last : last + 1;
}

const POWERS_OF_TEN = Float64Array.from({ length: ALWAYS_SAFE_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
const DECIMAL = /^[+-]?(\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const HEXADECIMAL = /^([+-]?)0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?(?:p([+-]?\d+))?$/i;
/** More hexadecimal digits than a double's 53 bits span. */
const EXACT_HEX_DIGITS = 16;
const INFINITE = /^([+-]?)inf(?:inity)?$/i;

/** Parses a decimal or hexadecimal double, or an infinity. Returns NaN for invalid text, overflow and underflow. */
export function parseDouble(buf: Buf, start: number, size: number): number {
  const bytes = buf.bytes;
  const end = start + size;
  const first = size > 0 && bytes[start] === Char.Minus ? start + 1 : start;
  if (first === end || end - first > ALWAYS_SAFE_DIGITS) return parseDoubleText(buf.getText(start, size));
  let digits = 0;
  let decimals = 0;
  for (let offset = first; offset < end; offset++) {
    const digit = bytes[offset] - Char.Zero;
    if (digit >= 0 && digit <= 9) digits = digits * 10 + digit;
    else if (bytes[offset] === Char.Dot && decimals === 0 && offset + 1 < end) decimals = end - offset - 1;
    else return parseInfinity(buf, start, size) || parseDoubleText(buf.getText(start, size));
  }
  // Both operands are exact, so the one division rounds correctly.
  const magnitude = digits / POWERS_OF_TEN[decimals];
  return first === start ? magnitude : -magnitude;
}

/** Parses "+inf" and "-inf", the usual bounds of a score range, without creating a string. Returns 0 for other text. */
function parseInfinity({ view }: Buf, start: number, size: number): number {
  const word = size === 4 ? view.getInt32(start) : 0;
  if (word === Word.PlusInf) return Number.POSITIVE_INFINITY;
  return word === Word.MinusInf ? Number.NEGATIVE_INFINITY : 0;
}

function parseDoubleText(text: string): number {
  const mantissa = DECIMAL.exec(text)?.[1];
  if (mantissa === undefined) {
    const sign = INFINITE.exec(text)?.[1];
    if (sign !== undefined) return sign === '-' ? Number.NEGATIVE_INFINITY : Number.POSITIVE_INFINITY;
    const value = parseHexadecimalDouble(text);
    return !Number.isFinite(value) || (value === 0 && /x[0.]*[1-9a-f]/i.test(text)) ? Number.NaN : value;
  }
  const value = Number(text);
  return !Number.isFinite(value) || (value === 0 && /[1-9]/.test(mantissa)) ? Number.NaN : value;
}

/** NaN if `text` is not hexadecimal. It overflows to an infinity, and underflows to 0. */
export function parseHexadecimalDouble(text: string): number {
  const [, sign, integerDigits, fractionDigits = '', power = '0'] = HEXADECIMAL.exec(text) ?? [];
  if (integerDigits === undefined) return Number.NaN;
  const digits = (integerDigits + fractionDigits).replace(/^0+/, '');
  if (digits === '') return sign === '-' ? -0 : 0;
  // The digits beyond the precision only decide ties in rounding, so one digit stands for them all.
  const significand = digits.slice(0, EXACT_HEX_DIGITS) + (/[^0]/.test(digits.slice(EXACT_HEX_DIGITS)) ? '1' : '0');
  const exponent = Number(power) + 4 * (digits.length - significand.length - fractionDigits.length);
  // In two factors, because 2 ** exponent alone can underflow where the product does not.
  const halfExponent = Math.trunc(exponent / 2);
  const magnitude = Number(`0x${significand}`) * 2 ** halfExponent * 2 ** (exponent - halfExponent);
  return sign === '-' ? -magnitude : magnitude;
}

/** Returns the shortest text that parses to the same double, in Valkey's format. */
export function formatDouble(value: number): string {
  if (Number.isNaN(value)) return 'nan';
  if (!Number.isFinite(value)) return value > 0 ? 'inf' : '-inf';
  if (Object.is(value, -0)) return '-0';
  const magnitude = Math.abs(value);
  if (Number.isInteger(value) && magnitude <= 2 ** 62) return BigInt(value).toString();
  if (magnitude >= 1e-3 && magnitude < 1e4) return String(value);

  const scientific = value.toExponential();
  const [mantissa, exponentText] = scientific.split('e');
  const digits = mantissa.replace(/\D/g, '');
  const trailingZeroCount = Number(exponentText) + 1 - digits.length;
  if (trailingZeroCount >= 0)
    return trailingZeroCount < 8 ? `${value < 0 ? '-' : ''}${digits}${'0'.repeat(trailingZeroCount)}` : scientific;
  return trailingZeroCount > -7 ? String(value) : scientific;
}
