/**
 * The sums of INCRBYFLOAT and HINCRBYFLOAT, digit for digit as Valkey computes them on x86.
 *
 * Valkey adds in C's `long double`, which has a 64-bit mantissa, and prints 17 decimals,
 * so 1000.1 comes out as 1000.09999999999999998. Here such a number is the exact
 * sum of two doubles. This fast path handles plain decimals below ten billion. Any other number, and
 * any result too close to a rounding tie, goes through extended-float.ts, which takes ten times as long.
 */
import { Buf, writeText } from '../../protocol/bytes.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { writeInt64 } from '../../protocol/numbers.ts';
import { addExtended, type Extended, formatExtended, fromDecimal, parseExtended } from './extended-float.ts';

const enum Char {
  Minus = 45,
  Dot = 46,
  Zero = 48,
}

/** The 17 decimals are kept as two integers: the upper nine and the lower eight. */
const enum Plain {
  IntegerDigits = 10,
  UpperDigits = 9,
  LowerDigits = 8,
  Upper = 1e9,
  Lower = 1e8,
}

/** Valkey rejects text of this size or more. The largest sum, of 4,933 digits, is shorter. */
const MAX_TEXT_BYTES = 5 * 1024;
/**
 * Converting from or to decimal has an error below 0.001 ULP (unit in the last place), which matters only near a tie.
 */
const MAX_SAFE_ROUNDING_ERROR = 0.499;
/** Below this value, the lower decimals are too significant for that error bound to hold. */
const MIN_WITH_LOWER_DIGITS = 0.01;
/** Up to this ratio of two operands, their low parts add up without error. */
const MAX_RATIO = 2 ** 36;
const POWERS_OF_TEN = Int32Array.from({ length: Plain.UpperDigits + 1 }, (_, power) => 10 ** power);
const INFINITE = /^[+-]?inf(?:inity)?$/i;
const NOT_FINITE = new ReplyError('ERR increment would produce NaN or Infinity');

/** Receives the text of `writeSum`, from offset 0. */
export const SUM_TEXT = Buf.allocate(MAX_TEXT_BYTES);

const bits = new DataView(new ArrayBuffer(8));

/** A long double as `high + low`, where `high` is the nearest double. */
class DoubleDouble {
  high = 0;
  low = 0;

  /**
   * Sets this to `a + b`, rounded to 64 bits. Returns the rounding error in ULPs, or Infinity just below a power of
   * two, where the ULP changes.
   */
  round(a: number, b: number): number {
    const high = a + b;
    const low = getSumError(a, b, high);
    this.high = high;
    this.low = 0;
    if (low === 0) return 0;
    bits.setFloat64(0, high, true);
    bits.setInt32(0, 0, true);
    bits.setInt32(4, bits.getInt32(4, true) & 0x7ff00000, true);
    const power = bits.getFloat64(0, true);
    if (power === Math.abs(high) && low * high < 0) return Infinity;
    const ulp = power / 2 ** 63;
    // The ULP of a double the size of `roundingConstant` is `ulp`, so adding it rounds to that unit, ties to even.
    const roundingConstant = ulp * 1.5 * 2 ** 52;
    this.low = low + roundingConstant - roundingConstant;
    return Math.abs(this.low - low) / ulp;
  }
}

/** An operand. Instances are meant to be reused: `read` overwrites the value. */
export class LongDouble {
  isInfinite = false;
  /** True if `pair` holds the value. */
  isPair = true;
  readonly pair = new DoubleDouble();
  private sign = 1;
  private integerPart = 0;
  private upper = 0;
  private lower = 0;
  /** The value, if its text was not a plain decimal. */
  private extended: Extended | undefined = undefined;

  setZero(): void {
    this.isInfinite = false;
    this.isPair = true;
    this.extended = undefined;
    this.pair.high = this.pair.low = this.integerPart = this.upper = this.lower = 0;
  }

  /** Returns false if the text is not a float. Infinity is accepted, and NaN is not. */
  read(buf: Buf, start: number, size: number): boolean {
    this.setZero();
    if (size === 0 || size >= MAX_TEXT_BYTES) return false;
    const isPlain = this.readDigits(buf.bytes, start, start + size);
    this.isPair = isPlain && this.computePair();
    if (isPlain) return true;
    const text = buf.getText(start, size);
    this.extended = parseExtended(text);
    if (this.extended !== undefined) return true;
    this.isInfinite = INFINITE.test(text);
    return this.isInfinite;
  }

  toExtended(): Extended {
    if (this.extended !== undefined) return this.extended;
    const digits =
      (BigInt(this.integerPart) * BigInt(Plain.Upper) + BigInt(this.upper)) * BigInt(Plain.Lower) + BigInt(this.lower);
    return fromDecimal(this.sign < 0, digits, -(Plain.UpperDigits + Plain.LowerDigits)) as Extended;
  }

  private readDigits(bytes: Buffer, start: number, end: number): boolean {
    const first = bytes[start] === Char.Minus ? start + 1 : start;
    let pointOffset = first;
    while (pointOffset < end && bytes[pointOffset] !== Char.Dot) pointOffset++;
    const upperStart = Math.min(pointOffset + 1, end);
    const lowerStart = Math.min(upperStart + Plain.UpperDigits, end);
    if (pointOffset === first || pointOffset - first > Plain.IntegerDigits || end - lowerStart > Plain.LowerDigits)
      return false;
    this.sign = first === start ? 1 : -1;
    this.integerPart = parseDigits(bytes, first, pointOffset);
    this.upper =
      parseDigits(bytes, upperStart, lowerStart) * POWERS_OF_TEN[Plain.UpperDigits - lowerStart + upperStart];
    this.lower = parseDigits(bytes, lowerStart, end) * POWERS_OF_TEN[Plain.LowerDigits - end + lowerStart];
    return this.integerPart >= 0 && this.upper >= 0 && this.lower >= 0;
  }

  private computePair(): boolean {
    const { sign, integerPart, upper, lower } = this;
    const fraction = upper / Plain.Upper;
    const product = fraction * Plain.Upper;
    const remainder = (upper - product - getProductError(fraction, product) + lower / Plain.Lower) / Plain.Upper;
    const high = integerPart + fraction;
    if (lower !== 0 && high < MIN_WITH_LOWER_DIGITS) return false;
    return (
      this.pair.round(sign * high, sign * (getSumError(integerPart, fraction, high) + remainder)) <
      MAX_SAFE_ROUNDING_ERROR
    );
  }
}

/** Returns -1 if a byte is not a digit. */
function parseDigits(bytes: Buffer, start: number, end: number): number {
  let value = 0;
  for (let offset = start; offset < end; offset++) {
    const digit = bytes[offset] - Char.Zero;
    if (digit < 0 || digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

/** Returns the rounding error of `sum`, which is `a + b` (Knuth's TwoSum). */
function getSumError(a: number, b: number, sum: number): number {
  const fromB = sum - a;
  return a - (sum - fromB) + (b - fromB);
}

/** Returns the rounding error of `product`, which is `a` x 10^9 (Dekker). Each half of `a` multiplies exactly. */
function getProductError(a: number, product: number): number {
  const splitProduct = a * (2 ** 27 + 1);
  const highHalf = splitProduct - (splitProduct - a);
  return highHalf * Plain.Upper - product + (a - highHalf) * Plain.Upper;
}

const total = new DoubleDouble();

/** Prints `a + b` into SUM_TEXT and returns its size. Throws if the sum is not finite. */
export function writeSum(a: LongDouble, b: LongDouble): number {
  if (a.isInfinite || b.isInfinite) throw NOT_FINITE;
  const size = a.isPair && b.isPair && addPairs(a.pair, b.pair) ? writeTotal() : 0;
  if (size > 0) return size;
  const sum = addExtended(a.toExtended(), b.toExtended());
  if (sum === undefined) throw NOT_FINITE;
  return writeText(formatExtended(sum), SUM_TEXT, 0);
}

function addPairs(a: DoubleDouble, b: DoubleDouble): boolean {
  const smaller = Math.min(Math.abs(a.high), Math.abs(b.high));
  if (smaller !== 0 && smaller * MAX_RATIO < Math.max(Math.abs(a.high), Math.abs(b.high))) return false;
  const high = a.high + b.high;
  return total.round(high, getSumError(a.high, b.high, high) + a.low + b.low) < Infinity;
}

/** Returns 0 if the last decimal is too close to a rounding tie. */
function writeTotal(): number {
  const sign = total.high < 0 ? -1 : 1;
  let integerPart = Math.floor(sign * total.high);
  const fraction = sign * total.high - integerPart;
  const product = fraction * Plain.Upper;
  let upper = Math.floor(product);
  const remainder =
    (product - upper + getProductError(fraction, product) + sign * total.low * Plain.Upper) * Plain.Lower;
  let lower = Math.round(remainder);
  if (Math.abs(remainder - lower) >= MAX_SAFE_ROUNDING_ERROR) return 0;
  // Either part may be negative or too large, and then carries into the next.
  const upperCarry = Math.floor(lower / Plain.Lower);
  lower -= upperCarry * Plain.Lower;
  const integerCarry = Math.floor((upper + upperCarry) / Plain.Upper);
  upper += upperCarry - integerCarry * Plain.Upper;
  integerPart += integerCarry;
  return writeDecimal(sign < 0 && integerPart + upper + lower > 0, integerPart, upper | 0, lower | 0);
}

function writeDecimal(isNegative: boolean, integerPart: number, upper: number, lower: number): number {
  const { bytes } = SUM_TEXT;
  bytes[0] = Char.Minus;
  const pointOffset = writeInt64(integerPart, SUM_TEXT, isNegative ? 1 : 0);
  if (upper === 0 && lower === 0) return pointOffset;
  // Each part is written with a leading 1, which keeps its leading zeros and is then overwritten.
  const lowerEnd = lower === 0 ? 0 : writeInt64(Plain.Lower + lower, SUM_TEXT, pointOffset + Plain.UpperDigits);
  let end = Math.max(lowerEnd, writeInt64(Plain.Upper + upper, SUM_TEXT, pointOffset));
  bytes[pointOffset] = Char.Dot;
  while (bytes[end - 1] === Char.Zero) end--;
  return end;
}
