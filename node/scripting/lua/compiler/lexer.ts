/** Splits Lua 5.1 source, a byte string, into tokens. Error messages have Lua's wording. */
import { allocate } from '../memory.ts';
import { parseNumber } from '../numbers.ts';
import { truncateAtNul } from '../values.ts';

/** The approximate memory that one token adds to the syntax tree and the generated code. */
const BYTES_PER_TOKEN = 256;

const KEYWORDS = new Set([
  ...['and', 'break', 'do', 'else', 'elseif', 'end', 'false', 'for', 'function', 'if', 'in'],
  ...['local', 'nil', 'not', 'or', 'repeat', 'return', 'then', 'true', 'until', 'while'],
]);
/** Any other character after a backslash stands for itself. */
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

const SPACE = /[ \t\v\f]+/y;
const LINE_BREAK = /\r\n?|\n\r?/y;
const LINE_BREAKS = new RegExp(LINE_BREAK, 'g');
const REST_OF_LINE = /[^\r\n]*/y;
const NAME = /[A-Za-z_]\w*/y;
/** Matches more than the valid numerals, so that `3x` and `1..2` are errors and not several tokens. */
const NUMERAL = /\.?\d[\d.]*(?:[Ee][+-]?)?\w*/y;
const LONG_BRACKET = /\[=*\[/y;
const UNFINISHED_LONG_BRACKET = /\[=+/y;
const SYMBOL = /\.{1,3}|[=~<>]=|./sy;
const STRING_CHARACTERS: Record<string, RegExp> = { '"': /[^"\\\r\n]*/y, "'": /[^'\\\r\n]*/y };
const DECIMAL_ESCAPE = /\d{1,3}/y;

export class CompileError extends Error {
  readonly line: number;

  constructor(message: string, line: number) {
    super(message);
    this.line = line;
  }

  formatMessage(chunkName: string): string {
    return `${chunkName}:${this.line}: ${this.message}`;
  }
}

export interface Token {
  /** A keyword, a symbol, `<name>`, `<number>`, `<string>` or `<eof>`. */
  readonly type: string;
  /** The token in an error message. A string has its delimiters, with its escapes resolved. */
  readonly text: string;
  /** The content of a string. */
  readonly value?: string;
}

export class Lexer {
  token: Token;
  /** The line on which the latest scanned token ends. */
  line = 1;
  /** The value of `line` before the latest `advance`. */
  previousLine = 1;
  private readonly source: string;
  private offset = 0;
  private lookahead: Token | undefined = undefined;

  constructor(source: string) {
    this.source = source;
    this.token = this.scanToken();
  }

  /** Consumes the current token, and returns it. */
  advance(): Token {
    const { token } = this;
    this.previousLine = this.line;
    this.token = this.lookahead ?? this.scanToken();
    this.lookahead = undefined;
    return token;
  }

  /** Returns the token after the current one. */
  peek(): Token {
    this.lookahead ??= this.scanToken();
    return this.lookahead;
  }

  throwError(message: string, nearText = this.token.text): never {
    throw new CompileError(`${message} near '${truncateAtNul(nearText)}'`, this.line);
  }

  /** Consumes and returns what a sticky `pattern` matches at the offset. */
  private match(pattern: RegExp): string | undefined {
    const { source, offset } = this;
    pattern.lastIndex = offset;
    if (!pattern.test(source)) return undefined;
    this.offset = pattern.lastIndex;
    return source.slice(offset, this.offset);
  }

  private skipLineBreak(): boolean {
    if (this.match(LINE_BREAK) === undefined) return false;
    this.line++;
    return true;
  }

  private skipComment(): boolean {
    if (!this.source.startsWith('--', this.offset)) return false;
    this.offset += 2;
    const bracket = this.match(LONG_BRACKET);
    if (bracket === undefined) this.match(REST_OF_LINE);
    else this.scanLongText(bracket, 'comment');
    return true;
  }

  private scanToken(): Token {
    allocate(BYTES_PER_TOKEN);
    do this.match(SPACE);
    while (this.skipLineBreak() || this.skipComment());
    const name = this.match(NAME);
    if (name !== undefined) return { type: KEYWORDS.has(name) ? name : '<name>', text: name };
    const numeral = this.match(NUMERAL);
    if (numeral !== undefined) {
      if (parseNumber(numeral) === undefined) this.throwError('malformed number', numeral);
      return { type: '<number>', text: numeral };
    }
    const bracket = this.match(LONG_BRACKET);
    if (bracket !== undefined) {
      const value = this.scanLongText(bracket, 'string');
      return { type: '<string>', text: bracket + value + getClosingBracket(bracket), value };
    }
    const unfinishedBracket = this.match(UNFINISHED_LONG_BRACKET);
    if (unfinishedBracket !== undefined) this.throwError('invalid long string delimiter', unfinishedBracket);
    const symbol = this.match(SYMBOL) ?? '<eof>';
    if (symbol === '"' || symbol === "'") return this.scanQuotedString(symbol);
    const isControl = symbol < ' ' || symbol === '\x7f';
    return { type: symbol, text: isControl ? `char(${symbol.charCodeAt(0)})` : symbol };
  }

  /** Returns the text up to the closing bracket, with each line break as `\n` and without a leading one. */
  private scanLongText(openingBracket: string, kind: 'string' | 'comment'): string {
    this.skipLineBreak();
    const end = this.source.indexOf(getClosingBracket(openingBracket), this.offset);
    const text = this.source.slice(this.offset, end < 0 ? undefined : end).replace(LINE_BREAKS, () => {
      this.line++;
      return '\n';
    });
    if (end < 0) this.throwError(`unfinished long ${kind}`, '<eof>');
    this.offset = end + openingBracket.length;
    return text;
  }

  private scanQuotedString(quote: string): Token {
    let value = '';
    for (;;) {
      value += this.match(STRING_CHARACTERS[quote]);
      const character = this.source.at(this.offset++);
      if (character === quote) return { type: '<string>', text: quote + value + quote, value };
      if (character !== '\\') this.throwError('unfinished string', character === undefined ? '<eof>' : quote + value);
      value += this.scanEscape() ?? this.throwError('escape sequence too large', quote + value);
    }
  }

  /** Returns the character of the escape after a backslash, or undefined if its code exceeds 255. */
  private scanEscape(): string | undefined {
    if (this.skipLineBreak()) return '\n';
    const digits = this.match(DECIMAL_ESCAPE);
    if (digits !== undefined) return Number(digits) > 255 ? undefined : String.fromCharCode(Number(digits));
    const character = this.source.charAt(this.offset++);
    return ESCAPES[character] ?? character;
  }
}

function getClosingBracket(openingBracket: string): string {
  return openingBracket.replaceAll('[', ']');
}
