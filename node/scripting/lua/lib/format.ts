/** `string.format`. */
import { StringBuilder } from '../memory.ts';
import { formatMagnitude, isNegative, toBigInt, toUnsigned } from '../numbers.ts';
import { fail, truncateAtNul, type Value } from '../values.ts';
import { type Arguments, getNumberArg, getStringArg, throwBadArgument } from './arguments.ts';

const DIRECTIVE = /%([-+ #0]*)(\d*)(?:\.(\d*))?(.?)/sy;
const QUOTED: Record<string, string> = { '\r': '\\r', '\0': '\\000' };
const RADIXES: Record<string, number> = { d: 10, i: 10, u: 10, o: 8, x: 16, X: 16 };
/** Lua copies a string of at least this length unchanged, unless a precision truncates it. */
const LONG_STRING_BYTES = 100;

interface Directive {
  flags: string;
  width: number;
  precision: number | undefined;
  style: string;
}

export function format(...args: Value[]): string {
  const template = getStringArg(args, 0);
  const out = new StringBuilder();
  let offset = 0;
  for (
    let index = 1, percentIndex = template.indexOf('%');
    percentIndex >= 0;
    percentIndex = template.indexOf('%', offset)
  ) {
    out.add(template.slice(offset, percentIndex));
    if (template[percentIndex + 1] === '%') {
      out.add('%');
      offset = percentIndex + 2;
      continue;
    }
    if (index >= args.length) throwBadArgument(index, 'no value');
    DIRECTIVE.lastIndex = percentIndex;
    const [matchedText, flags, width, precision, style] = DIRECTIVE.exec(template) as RegExpExecArray;
    if (flags.length > 5) fail('invalid format (repeated flags)');
    if (width.length > 2 || precision?.length > 2) fail('invalid format (width or precision too long)');
    const precisionValue = precision === undefined ? undefined : Number(precision);
    if (style === 'q') addQuoted(out, getStringArg(args, index++));
    else out.add(formatDirective({ flags, width: Number(width), precision: precisionValue, style }, args, index++));
    offset = percentIndex + matchedText.length;
  }
  out.add(template.slice(offset));
  return out.finish();
}

function addQuoted(out: StringBuilder, text: string): void {
  out.add('"');
  out.addReplaced(text, /["\\\n\r\0]/g, (char) => QUOTED[char] ?? `\\${char}`);
  out.add('"');
}

function formatDirective(directive: Directive, args: Arguments, index: number): string {
  const { flags, precision, style } = directive;
  if (style === 'c')
    return truncateAtNul(padToWidth(directive, '', String.fromCharCode(getNumberArg(args, index) & 255), false));
  if (style === 's') {
    const text = getStringArg(args, index);
    if (precision === undefined && text.length >= LONG_STRING_BYTES) return text;
    return padToWidth(directive, '', truncateAtNul(text.slice(0, precision)), false);
  }
  if (Object.hasOwn(RADIXES, style)) return formatInteger(directive, getNumberArg(args, index));
  if (!/[eEfgG]/.test(style)) fail(`invalid option '%${style}' to 'format'`);
  const value = getNumberArg(args, index);
  const digits = formatMagnitude(Math.abs(value), style.toLowerCase(), precision ?? 6, flags.includes('#'));
  const cased = style < 'a' ? digits.toUpperCase() : digits;
  return padToWidth(directive, getSign(isNegative(value), flags), cased, Number.isFinite(value));
}

function formatInteger(directive: Directive, number: number): string {
  const { flags, precision, style } = directive;
  const isSigned = style === 'd' || style === 'i';
  const value = isSigned ? toBigInt(number) : toUnsigned(number);
  const magnitude = (value < 0n ? -value : value).toString(RADIXES[style]);
  let digits = (value === 0n ? '' : magnitude).padStart(precision ?? 1, '0');
  let prefix = isSigned ? getSign(value < 0n, flags) : '';
  if (flags.includes('#') && style === 'o' && !digits.startsWith('0')) digits = `0${digits}`;
  if (flags.includes('#') && RADIXES[style] === 16 && value !== 0n) prefix = `0${style}`;
  return padToWidth(directive, prefix, style === 'X' ? digits.toUpperCase() : digits, precision === undefined);
}

function getSign(isNegativeValue: boolean, flags: string): string {
  return isNegativeValue ? '-' : (['+', ' '].find((sign) => flags.includes(sign)) ?? '');
}

function padToWidth({ flags, width }: Directive, prefix: string, text: string, allowsZeroPadding: boolean): string {
  if (flags.includes('-')) return (prefix + text).padEnd(width);
  if (allowsZeroPadding && flags.includes('0')) return prefix + text.padStart(width - prefix.length, '0');
  return (prefix + text).padStart(width);
}
