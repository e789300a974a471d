/**
 * The x87 80-bit floating-point format, emulated with bigints: parsing as `strtold`
 * does it, addition, and printing as `%.17Lf` does. Each step rounds to nearest, ties to even.
 */

/** `mantissa` x 2^`exponent`, with at most 64 significant bits. */
export interface Extended {
  readonly mantissa: bigint;
  readonly exponent: number;
}

const MANTISSA_BITS = 64;
/** The exponent of the last bit of a subnormal, and the power of two that overflows. */
const MIN_EXPONENT = -16_445;
const MAX_EXPONENT = 16_384;
/** A decimal exponent of greater magnitude is out of range. */
const MAX_DECIMAL_MAGNITUDE = 5000;
const PRINTED_DECIMALS = 17;

const ZERO: Extended = { mantissa: 0n, exponent: 0 };
const DECIMAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const HEXADECIMAL = /^([+-]?)0x([\da-f]*)(?:\.([\da-f]*))?(?:p([+-]?\d+))?$/i;
const SMALL_POWERS_OF_FIVE = Array.from({ length: 40 }, (_, power) => 5n ** BigInt(power));

function getPowerOfFive(power: number): bigint {
  return SMALL_POWERS_OF_FIVE[power] ?? 5n ** BigInt(power);
}

/** Returns undefined if `text` is not a finite number, overflows, or underflows to zero. */
export function parseExtended(text: string): Extended | undefined {
  const decimal = DECIMAL.exec(text);
  const match = decimal ?? HEXADECIMAL.exec(text);
  if (match === null) return undefined;
  const [, sign, integerPart, fraction = '', power = '0'] = match;
  const digits = integerPart + fraction;
  if (digits === '') return undefined;
  const magnitude = BigInt(decimal ? digits : `0x${digits}`);
  if (magnitude === 0n) return ZERO;
  const exponent = Number(power) - fraction.length * (decimal ? 1 : 4);
  if (Math.abs(exponent) > (MAX_DECIMAL_MAGNITUDE + digits.length) * (decimal ? 1 : 4)) return undefined;
  const value = decimal
    ? fromDecimal(sign === '-', magnitude, exponent)
    : roundToExtended(sign === '-', magnitude, exponent);
  return value?.mantissa === 0n ? undefined : value;
}

/** Returns `digits` x 10^`power`, or undefined on overflow. */
export function fromDecimal(isNegative: boolean, digits: bigint, power: number): Extended | undefined {
  if (power >= 0) return roundToExtended(isNegative, digits * getPowerOfFive(power), power);
  // The quotient gets two guard bits (5 < 2^2.33), and a sticky bit that is set if the division is inexact.
  const shift = MANTISSA_BITS + 2 + Math.ceil(-power * 2.33);
  const divisor = getPowerOfFive(-power);
  const dividend = digits << BigInt(shift);
  const quotient = dividend / divisor;
  return roundToExtended(isNegative, quotient * divisor === dividend ? quotient : quotient | 1n, power - shift);
}

/** Returns undefined on overflow. */
export function addExtended(a: Extended, b: Extended): Extended | undefined {
  if (a.exponent < b.exponent) return addExtended(b, a);
  const sum = (a.mantissa << BigInt(a.exponent - b.exponent)) + b.mantissa;
  return roundToExtended(sum < 0n, sum < 0n ? -sum : sum, b.exponent);
}

/** Formats with 17 decimals and removes trailing zeros. Never returns "-0". */
export function formatExtended({ mantissa, exponent }: Extended): string {
  if (exponent >= 0) return String(mantissa << BigInt(exponent));
  const magnitude = mantissa < 0n ? -mantissa : mantissa;
  const scaled = shiftRounded(magnitude * getPowerOfFive(PRINTED_DECIMALS), -exponent - PRINTED_DECIMALS);
  if (scaled === 0n) return '0';
  const digits = String(scaled).padStart(PRINTED_DECIMALS + 1, '0');
  const pointIndex = digits.length - PRINTED_DECIMALS;
  let end = digits.length;
  while (end > pointIndex && digits[end - 1] === '0') end--;
  return `${mantissa < 0n ? '-' : ''}${digits.slice(0, pointIndex)}${end > pointIndex ? '.' : ''}${digits.slice(pointIndex, end)}`;
}

function roundToExtended(isNegative: boolean, magnitude: bigint, exponent: number): Extended | undefined {
  if (magnitude === 0n) return ZERO;
  const droppedBitCount = Math.max(getBitLength(magnitude) - MANTISSA_BITS, MIN_EXPONENT - exponent, 0);
  const roundedMagnitude = shiftRounded(magnitude, droppedBitCount);
  const roundedExponent = exponent + droppedBitCount;
  const mayOverflow = roundedExponent >= MAX_EXPONENT - MANTISSA_BITS;
  if (mayOverflow && getBitLength(roundedMagnitude) + roundedExponent > MAX_EXPONENT) return undefined;
  return { mantissa: isNegative ? -roundedMagnitude : roundedMagnitude, exponent: roundedExponent };
}

/** Returns `magnitude` / 2^`bits`, rounded. */
function shiftRounded(magnitude: bigint, bits: number): bigint {
  if (bits <= 0) return magnitude << BigInt(-bits);
  const shift = BigInt(bits - 1);
  const halves = magnitude >> shift;
  const isTieToEven = (halves & 3n) === 1n && halves << shift === magnitude;
  return (isTieToEven ? halves : halves + 1n) >> 1n;
}

function getBitLength(magnitude: bigint): number {
  const hex = magnitude.toString(16);
  return hex.length * 4 + 28 - Math.clz32(Number.parseInt(hex[0], 16));
}
