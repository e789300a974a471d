/**
 * The general value types of settings, each with its parser and printer.
 *
 * A parser's error message is sent verbatim in the reply to CONFIG SET. It is Valkey's text where Valkey has the same
 * error, because clients and test suites match on it.
 */
import { isUtf8 } from 'node:buffer';

/** An invalid value for a setting. */
export class ValueError extends Error {}

export interface ValueType<T> {
  /** Describes the valid values, for the manual and for error messages: "yes or no". */
  readonly expects: string;
  /** `current` is for the types whose `text` may change only a part of the value. */
  parse(text: string, current: T): T;
  print(value: T): string;
  /** Only for types with several arguments: returns the arguments of each line that states `value` in a file. */
  toLines?(value: T): string[][];
  /** If true, a repeated line in a file adds to the earlier ones. By default it replaces them. */
  readonly additive?: boolean;
}

const INT32_MAX = 2 ** 31 - 1;

const UNIT_BYTES = new Map([
  ['', 1],
  ['b', 1],
  ['k', 1e3],
  ['kb', 2 ** 10],
  ['m', 1e6],
  ['mb', 2 ** 20],
  ['g', 1e9],
  ['gb', 2 ** 30],
]);

/** Decodes a byte string as UTF-8. Invalid bytes would be replaced silently, so they are rejected. */
export function decodeText(byteString: string): string {
  const bytes = Buffer.from(byteString, 'latin1');
  if (!isUtf8(bytes)) throw new ValueError('argument must be UTF-8 text');
  return bytes.toString();
}

export function encodeText(text: string): string {
  return Buffer.from(text).toString('latin1');
}

export function splitOnWhitespace(text: string): string[] {
  return text.match(/\S+/g) ?? [];
}

/** Parses a size such as "64mb" into bytes. Returns undefined if `text` is not a size. */
export function parseSizeBytes(text: string): number | undefined {
  const match = /^(\d+)([a-z]*)$/.exec(text.toLowerCase());
  const unitBytes = match && UNIT_BYTES.get(match[2]);
  return match && unitBytes ? Number(match[1]) * unitBytes : undefined;
}

/** Returns the shortest exact form of `sizeBytes`, in binary units. */
export function formatSize(sizeBytes: number): string {
  for (const [unit, unitBytes] of [...UNIT_BYTES].reverse()) {
    if (unit.length === 2 && sizeBytes > 0 && sizeBytes % unitBytes === 0) return `${sizeBytes / unitBytes}${unit}`;
  }
  return String(sizeBytes);
}

function checkRange(value: number, min: number, max: number): number {
  if (value < min || value > max) throw new ValueError(`argument must be between ${min} and ${max} inclusive`);
  return value;
}

export const yesNo: ValueType<boolean> = {
  expects: 'yes or no',
  parse(text) {
    if (!/^(yes|no)$/i.test(text)) throw new ValueError("argument must be 'yes' or 'no'");
    return text.toLowerCase() === 'yes';
  },
  print: (value) => (value ? 'yes' : 'no'),
};

/** For a boolean setting to which Valkey has added values that mean `yes` or `no` here. */
export function yesNoWithSynonyms(synonyms: Record<string, boolean>): ValueType<boolean> {
  const values = new Map(Object.entries(synonyms));
  return { ...yesNo, parse: (text, current) => values.get(text.toLowerCase()) ?? yesNo.parse(text, current) };
}

export function integer(min = 0, max = INT32_MAX): ValueType<number> {
  let expects = 'an integer';
  if (max < INT32_MAX) expects += ` from ${min} to ${max}`;
  else if (min > -INT32_MAX) expects += `, ${min} or more`;
  return {
    expects,
    parse(text) {
      if (!/^(0|-?[1-9]\d*)$/.test(text)) throw new ValueError("argument couldn't be parsed into an integer");
      return checkRange(Number(text), min, max);
    },
    print: String,
  };
}

export const anyInteger = integer(-(2 ** 31));

/** For the settings that are 64 bits wide in Redis. A number is exact up to 2^53. */
export const longInteger = (min = 0): ValueType<number> => integer(min, Number.MAX_SAFE_INTEGER);

export const portNumber = integer(0, 65535);

export function memorySize(minBytes = 0, maxBytes = Number.MAX_SAFE_INTEGER): ValueType<number> {
  let expects = 'a size such as 64mb';
  if (maxBytes < Number.MAX_SAFE_INTEGER) expects = `a size from ${formatSize(minBytes)} to ${formatSize(maxBytes)}`;
  else if (minBytes > 1) expects = `a size of ${formatSize(minBytes)} or more`;
  return {
    expects,
    parse(text) {
      const sizeBytes = parseSizeBytes(text);
      if (sizeBytes === undefined) throw new ValueError('argument must be a memory value');
      return checkRange(sizeBytes, minBytes, maxBytes);
    },
    print: String,
  };
}

export const sizeOrPercent: ValueType<string> = {
  expects: 'a size or a percentage',
  parse(text) {
    const percent = /^\d+%$/.test(text) ? Number.parseInt(text, 10) : undefined;
    if (percent && percent > 100) throw new ValueError('percentage argument must be less or equal to 100');
    if (percent) return `${percent}%`;
    const sizeBytes = percent ?? parseSizeBytes(text);
    if (sizeBytes === undefined) throw new ValueError('argument must be a memory or percent value');
    return String(sizeBytes);
  },
  print: String,
};

/** Converts a `sizeOrPercent` value to bytes. A percentage refers to `baseBytes`. */
export function resolveSizeBytes(value: string, baseBytes: number): number {
  return Number.parseInt(value, 10) * (value.endsWith('%') ? baseBytes / 100 : 1);
}

export const fileMode: ValueType<number> = {
  expects: 'an octal mode such as 700',
  parse(text) {
    if (!/^[0-7]+$/.test(text)) throw new ValueError("argument couldn't be parsed as an octal number");
    const mode = Number.parseInt(text, 8);
    if (mode > 0o777) throw new ValueError('argument must be between 0 and 777 inclusive');
    return mode;
  },
  print: (mode) => mode.toString(8),
};

export function oneOf<const Choice extends string>(...choices: Choice[]): ValueType<Choice> {
  return {
    expects: `${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}`,
    parse(text) {
      const choice = choices.find((candidate) => candidate === text.toLowerCase());
      if (choice === undefined) throw new ValueError(`argument(s) must be one of the following: ${choices.join(', ')}`);
      return choice;
    },
    print: String,
  };
}

/** A string that is valid unless `findError` returns a message. */
export function checkedText(expects: string, findError: (text: string) => string | false): ValueType<string> {
  return {
    expects,
    parse(text) {
      const reason = findError(text);
      if (reason) throw new ValueError(reason);
      return text;
    },
    print: String,
  };
}

export const anyText = checkedText('text', () => false);

export const filePath = checkedText('a path', (text) => text.includes('\0') && "a path can't hold a null byte");

/** A name inside the data directory. Path separators, `.` and `..` are rejected. */
export function fileName(setting: string, noun = 'filename'): ValueType<string> {
  return checkedText('a name without a directory', (text) => {
    if (text === '') return `${setting} can't be empty`;
    return /[/\\\0]|^\.\.?$/.test(text) && `${setting} can't be a path, just a ${noun}`;
  });
}

/** A whitespace-separated list, such as addresses. */
export function stringList(expects: string, findError: (items: string[]) => string | false): ValueType<string[]> {
  return {
    expects,
    parse(text) {
      const items = splitOnWhitespace(text);
      const reason = findError(items);
      if (reason) throw new ValueError(reason);
      return items;
    },
    print: (items) => items.join(' '),
    toLines: (items) => [items.length > 0 ? items : ['']],
  };
}
