/** Numbers to and from text, as C's printf and strtod do it for Lua. */
import { type Value, vm } from './values.ts';

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const HEXADECIMAL = /^([+-]?)0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?(?:p([+-]?\d+))?$/i;
const SPECIAL = /^([+-]?)(?:(nan)|inf(?:inity)?)$/i;
const EXACT_HALF = /^\.?50*$/;
/** The maximum precision of `toFixed` and `toExponential`. */
const MAX_DECIMALS = 100;

export function parseNumber(input: string): number | undefined {
  vm.fuel -= input.length;
  // JavaScript's trim would also take the byte 0xa0 for a space.
  if (input.includes('\xa0')) return undefined;
  const text = input.trim();
  if (DECIMAL.test(text)) return Number(text);
  const hex = HEXADECIMAL.exec(text);
  if (hex !== null) {
    const [, sign, integerPart, fraction = '', exponent = '0'] = hex;
    return Number.parseInt(sign + integerPart + fraction, 16) * 2 ** (Number(exponent) - 4 * fraction.length);
  }
  const special = SPECIAL.exec(text);
  if (special === null) return undefined;
  return special[2] === undefined ? Number(`${special[1]}Infinity`) : Number.NaN;
}

/** Converts a number, or a string that represents one. */
export function toNumber(value: Value): number | undefined {
  if (typeof value === 'number') return value;
  return typeof value === 'string' ? parseNumber(value) : undefined;
}

/** Converts a string or a number to a string. */
export function toText(value: Value): string | undefined {
  if (typeof value === 'string') return value;
  return typeof value === 'number' ? formatNumber(value) : undefined;
}

/** C's cast to int64_t, which on x86 gives the minimum value for anything out of range. */
export function toBigInt(value: number): bigint {
  return Math.abs(value) < 2 ** 63 ? BigInt(Math.trunc(value)) : -(2n ** 63n);
}

/** C's cast to uint64_t, on x86. */
export function toUnsigned(value: number): bigint {
  return value >= 2 ** 64 ? 0n : BigInt.asUintN(64, toBigInt(value >= 2 ** 63 ? value - 2 ** 64 : value));
}

/** JavaScript hides the sign of a NaN. The one that 0/0 gives in C is negative. */
export function isNegative(value: number): boolean {
  return !(value > 0 || Object.is(value, 0));
}

/** Formats like `%.14g`, or with another `precision`. */
export function formatNumber(value: number, precision = 14): string {
  if (precision === 14 && Number.isInteger(value) && Math.abs(value) < 1e14 && value !== 0) return String(value);
  if (precision === 14 && Math.abs(value) >= 1e-4 && Math.abs(value) < 1e14) {
    // The shortest text that reads back as the value. If it has at most 14 digits, rounding to 14 gives the same.
    const text = String(value);
    if (text.length <= 15) return text;
  }
  return (isNegative(value) ? '-' : '') + formatMagnitude(Math.abs(value), 'g', precision, false);
}

/** `%e`, `%f` or `%g` without the sign. `keepsPoint` is the flag `#`. */
export function formatMagnitude(value: number, style: string, precision: number, keepsPoint: boolean): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'nan' : 'inf';
  let digits: string;
  let suffix = '';
  if (style === 'f') digits = formatFixed(value, precision);
  else {
    const decimals = style === 'e' ? precision : Math.max(precision, 1) - 1;
    const [mantissa, exponent] = formatScientific(value, decimals);
    if (style === 'g' && exponent >= -4 && exponent <= decimals) {
      digits = formatFixed(value, Math.min(decimals - exponent, MAX_DECIMALS));
    } else {
      digits = mantissa;
      suffix = `e${exponent < 0 ? '-' : '+'}${String(Math.abs(exponent)).padStart(2, '0')}`;
    }
  }
  if (!digits.includes('.')) return digits + (keepsPoint ? '.' : '') + suffix;
  return (style === 'g' && !keepsPoint ? digits.replace(/\.?0*$/, '') : digits) + suffix;
}

/** JavaScript rounds an exact tie up, and C to the even digit. Returns `exact` truncated where they differ. */
function truncateAtEvenTie(exact: string, decimals: number): string | undefined {
  const end = exact.indexOf('.') + (decimals === 0 ? 0 : decimals + 1);
  return EXACT_HALF.test(exact.slice(end)) && Number(exact[end - 1]) % 2 === 0 ? exact.slice(0, end) : undefined;
}

function formatFixed(value: number, decimals: number): string {
  if (value >= 1e21) return BigInt(value) + (0).toFixed(decimals).slice(1);
  const mayTie = Number.isInteger(value * 2 ** (decimals + 1));
  return (mayTie && truncateAtEvenTie(value.toFixed(MAX_DECIMALS), decimals)) || value.toFixed(decimals);
}

function formatScientific(value: number, decimals: number): [string, number] {
  let [mantissa, exponent] = value.toExponential(decimals).split('e');
  if (value.toExponential(decimals + 1).includes('5e')) {
    const [exact, exactExponent] = value.toExponential(MAX_DECIMALS).split('e');
    const truncated = truncateAtEvenTie(exact, decimals);
    if (truncated !== undefined) [mantissa, exponent] = [truncated, exactExponent];
  }
  return [mantissa, Number(exponent)];
}
