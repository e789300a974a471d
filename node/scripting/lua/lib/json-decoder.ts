/** Parses JSON into Lua values as lua-cjson does: strings are bytes, and numbers are whatever C's strtod accepts. */
import { allocate, StringBuilder } from '../memory.ts';
import { parseNumber } from '../numbers.ts';
import { Table } from '../table.ts';
import { fail, type Value } from '../values.ts';

const NUMBER = /[+-]?(?:0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)/iy;
const NOT_JSON_NUMBER = /^(?:\+|-?(?:0[\dx]|inf|nan))/i;
const UNICODE_ESCAPE = /\\u(d[89ab][\da-f]{2})\\u(d[c-f][\da-f]{2})|\\u(?!d[89a-f])([\da-f]{4})/iy;
const ESCAPES: Record<string, string> = { '"': '"', '\\': '\\', '/': '/', b: '\b', t: '\t', n: '\n', f: '\f', r: '\r' };
const PUNCTUATION_TOKENS = new Map([
  ['{', 'T_OBJ_BEGIN'],
  ['}', 'T_OBJ_END'],
  ['[', 'T_ARR_BEGIN'],
  [']', 'T_ARR_END'],
  [',', 'T_COMMA'],
  [':', 'T_COLON'],
  ['\0', 'T_END'],
]);
/** Token names, indexed by byte. */
const PUNCTUATION = Array.from({ length: 256 }, (_, code) => PUNCTUATION_TOKENS.get(String.fromCharCode(code)));
const LITERALS = [
  ['true', true, 'T_BOOLEAN'],
  ['false', false, 'T_BOOLEAN'],
  ['null', null, 'T_NULL'],
] as const;
const TOKEN_BYTES = 32;
/** A double represents this many decimal digits exactly. */
const MAX_PLAIN_DIGITS = 15;

const enum Char {
  End = 0,
  Tab = 9,
  Newline = 10,
  CarriageReturn = 13,
  Space = 32,
  Quote = 34,
  Dot = 46,
  Zero = 48,
  Nine = 57,
  Backslash = 92,
}

export class JsonDecoder {
  private readonly text: string;
  private readonly maxDepth: number;
  private readonly allowsInvalidNumbers: boolean;
  private offset = 0;
  /** The current token: its name in messages, its offset, and its value unless it is punctuation or invalid. */
  private token = '';
  private tokenOffset = 0;
  private scalar: Value;

  constructor(text: string, maxDepth: number, allowsInvalidNumbers: boolean) {
    this.text = text;
    this.maxDepth = maxDepth;
    this.allowsInvalidNumbers = allowsInvalidNumbers;
  }

  decode(): Value {
    if (this.text.length >= 2 && (this.getCharCode(0) === Char.End || this.getCharCode(1) === Char.End))
      fail('JSON parser does not support UTF-16 or UTF-32');
    this.advance();
    const value = this.parseValue(1);
    if (this.advance() !== 'T_END') this.throwExpected('the end');
    return value;
  }

  private parseValue(depth: number): Value {
    if (this.scalar !== undefined) return this.scalar;
    const isObject = this.token === 'T_OBJ_BEGIN';
    if (!isObject && this.token !== 'T_ARR_BEGIN') this.throwExpected('value');
    if (depth > this.maxDepth) fail(`Found too many nested data structures (${depth}) at character ${this.offset}`);
    const table = new Table();
    const closingToken = isObject ? 'T_OBJ_END' : 'T_ARR_END';
    if (this.advance() === closingToken) return table;
    for (let index = 1; ; index++) {
      table.set(isObject ? this.parseKey() : index, this.parseValue(depth + 1));
      const token = this.advance();
      if (token === closingToken) return table;
      if (token !== 'T_COMMA') this.throwExpected(`comma or ${isObject ? 'object' : 'array'} end`);
      this.advance();
    }
  }

  private parseKey(): string {
    const key = typeof this.scalar === 'string' ? this.scalar : this.throwExpected('object key string');
    if (this.advance() !== 'T_COLON') this.throwExpected('colon');
    this.advance();
    return key;
  }

  private throwExpected(description: string): never {
    return fail(`Expected ${description} but found ${this.token} at character ${this.tokenOffset + 1}`);
  }

  /** Returns 0 past the end, as for a C string. */
  private getCharCode(offset: number): number {
    return offset < this.text.length ? this.text.charCodeAt(offset) : Char.End;
  }

  private advance(): string {
    allocate(TOKEN_BYTES);
    let code = this.getCharCode(this.offset);
    while (code === Char.Space || code === Char.Newline || code === Char.Tab || code === Char.CarriageReturn) {
      code = this.getCharCode(++this.offset);
    }
    this.tokenOffset = this.offset;
    this.scalar = undefined;
    const punctuationToken = PUNCTUATION[code];
    if (punctuationToken !== undefined) this.offset++;
    this.token =
      punctuationToken ??
      (code === Char.Quote ? this.scanString() : (this.scanPlainNumber() ?? this.scanLiteralOrNumber()));
    return this.token;
  }

  /** Reads a short number without sign or exponent, if punctuation follows it. */
  private scanPlainNumber(): string | undefined {
    const start = this.offset;
    let offset = start;
    let digits = 0;
    let scale = 0;
    for (let code = this.getCharCode(offset); PUNCTUATION[code] === undefined; code = this.getCharCode(++offset)) {
      const hasLeadingZero = offset === start + 1 && digits === 0;
      if (code === Char.Dot && scale === 0 && offset > start) scale = 1;
      else if (code < Char.Zero || code > Char.Nine || hasLeadingZero || offset - start >= MAX_PLAIN_DIGITS)
        return undefined;
      else {
        digits = digits * 10 + code - Char.Zero;
        scale *= 10;
      }
    }
    this.offset = offset;
    // Both operands are exact, so the one division rounds correctly.
    this.scalar = digits / (scale || 1);
    return 'T_NUMBER';
  }

  private match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.offset;
    const result = pattern.exec(this.text);
    if (result !== null) this.offset = pattern.lastIndex;
    return result;
  }

  private scanLiteralOrNumber(): string {
    for (const [literal, value, token] of LITERALS) {
      if (!this.text.startsWith(literal, this.offset)) continue;
      this.offset += literal.length;
      this.scalar = value;
      return token;
    }
    const char = this.text[this.offset];
    const mayBeNumber = /[-\d]/.test(char) || (this.allowsInvalidNumbers && /[+in]/i.test(char));
    const digits = mayBeNumber ? this.match(NUMBER)?.[0] : undefined;
    if (digits === undefined) return char === '-' || (mayBeNumber && char === '+') ? 'invalid number' : 'invalid token';
    if (!this.allowsInvalidNumbers && NOT_JSON_NUMBER.test(digits)) return 'invalid number';
    this.scalar = parseNumber(digits);
    return 'T_NUMBER';
  }

  private scanString(): string {
    const { text } = this;
    let out: StringBuilder | undefined;
    for (this.offset++; ;) {
      const start = this.offset;
      let code = this.getCharCode(start);
      while (code !== Char.Quote && code !== Char.Backslash && code !== Char.End)
        code = this.getCharCode(++this.offset);
      const run = text.slice(start, this.offset);
      if (code === Char.Quote) {
        this.offset++;
        out?.add(run);
        this.scalar = out?.finish() ?? run;
        return 'T_STRING';
      }
      const char = code === Char.Backslash ? this.scanEscape() : undefined;
      if (char === undefined) {
        this.tokenOffset = this.offset;
        if (code !== Char.Backslash) return 'unexpected end of string';
        return text[this.offset + 1] === 'u' ? 'invalid unicode escape code' : 'invalid escape code';
      }
      out ??= new StringBuilder();
      out.add(run + char);
    }
  }

  private scanEscape(): string | undefined {
    const escapedChar = ESCAPES[this.text[this.offset + 1]];
    if (escapedChar !== undefined) {
      this.offset += 2;
      return escapedChar;
    }
    const codeUnits = this.match(UNICODE_ESCAPE)?.slice(1).filter(Boolean);
    return (
      codeUnits &&
      Buffer.from(String.fromCharCode(...codeUnits.map((hex) => Number.parseInt(hex, 16)))).toString('latin1')
    );
  }
}
