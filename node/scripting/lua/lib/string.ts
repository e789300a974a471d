/** The library `string`. */
import { Buf } from '../../../protocol/bytes.ts';
import { allocate, StringBuilder, toLuaString } from '../memory.ts';
import { toText } from '../numbers.ts';
import { callFromLibrary, index } from '../operators.ts';
import { Table } from '../table.ts';
import {
  fail,
  getFirst,
  getTypeName,
  isTrue,
  type LuaFunction,
  MAX_RESULTS,
  NONE,
  type Task,
  type Values,
  vm,
} from '../values.ts';
import {
  type Arguments,
  getFunctionArg,
  getInt32Arg,
  getIntegerArg,
  getStringArg,
  type Library,
  throwBadArgument,
} from './arguments.ts';
import { format } from './format.ts';
import { Matcher } from './patterns.ts';

const SPECIAL = /[\^$*+?.([%-]/;

/** Reads a 1-based position, which counts from the end of `text` if it is negative. */
function getPositionArg(args: Arguments, argIndex: number, text: string, fallback?: number): number {
  const position = getIntegerArg(args, argIndex, fallback);
  return position < 0 ? Math.max(text.length + position + 1, 0) : position;
}

function searchPattern(args: Arguments, returnsPositions: boolean): Values {
  const text = getStringArg(args, 0);
  const pattern = getStringArg(args, 1);
  const from = Math.min(Math.max(getPositionArg(args, 2, text, 1) - 1, 0), text.length);
  if (returnsPositions && (isTrue(args[3]) || !SPECIAL.test(pattern))) {
    const start = text.indexOf(pattern, from);
    vm.fuel -= ((start < 0 ? text.length : start) - from + pattern.length) >>> 2;
    return start < 0 ? undefined : [start + 1, start + pattern.length];
  }
  const matcher = new Matcher(text, pattern);
  if (!matcher.find(from)) return undefined;
  return returnsPositions ? [matcher.start + 1, matcher.end, ...matcher.getCaptures(0)] : matcher.getCaptures();
}

const gmatch: LuaFunction = (...args) => {
  const matcher = new Matcher(getStringArg(args, 0), getStringArg(args, 1), false);
  let from = 0;
  return () => {
    if (!matcher.find(from)) return NONE;
    from = Math.max(matcher.end, matcher.start + 1);
    return matcher.getCaptures();
  };
};

function expandReplacement(template: string, matcher: Matcher, out: StringBuilder): void {
  let offset = 0;
  for (let percentIndex = template.indexOf('%'); percentIndex >= 0; percentIndex = template.indexOf('%', offset)) {
    out.add(template.slice(offset, percentIndex));
    const char = template[percentIndex + 1] ?? '\0';
    if (char < '0' || char > '9') out.add(char);
    else out.add(char === '0' ? matcher.text : String(matcher.getCapture(Number(char) - 1)));
    offset = percentIndex + 2;
  }
  out.add(template.slice(offset));
}

function* gsub(...args: Arguments): Task {
  const text = getStringArg(args, 0);
  const matcher = new Matcher(text, getStringArg(args, 1));
  const replacement = toText(args[2]) ?? args[2];
  const maxCount = getInt32Arg(args, 3, text.length + 1);
  if (typeof replacement !== 'string' && typeof replacement !== 'function' && !(replacement instanceof Table)) {
    throwBadArgument(2, 'string/function/table expected');
  }
  const { site } = vm;
  const out = new StringBuilder();
  let count = 0;
  let copiedTo = 0;
  for (let from = 0; count < maxCount && matcher.find(from); from = Math.max(matcher.end, matcher.start + 1)) {
    out.add(text.slice(copiedTo, matcher.start));
    copiedTo = matcher.end;
    count++;
    if (typeof replacement === 'string') expandReplacement(replacement, matcher, out);
    else {
      const isTable = replacement instanceof Table;
      const value = getFirst(
        yield isTable
          ? index(replacement, matcher.getCapture(0), site)
          : callFromLibrary(replacement, matcher.getCaptures()),
      );
      vm.site = site;
      out.add(
        isTrue(value) ? (toText(value) ?? fail(`invalid replacement value (a ${getTypeName(value)})`)) : matcher.text,
      );
    }
    if (matcher.isAnchored) break;
    if (vm.fuel < 0) yield;
  }
  out.add(text.slice(copiedTo));
  return [out.finish(), count];
}

/** Changes the case of ASCII letters only. JavaScript would also change the case of bytes above 127. */
function changeCase(text: string, letters: RegExp, change: (run: string) => string): string {
  const out = new StringBuilder();
  out.addReplaced(text, letters, change);
  return out.finish();
}

export const string: Library = {
  format,
  gmatch,
  gfind: gmatch,
  gsub,
  find: (...args) => searchPattern(args, true),
  match: (...args) => searchPattern(args, false),
  len: (...args) => getStringArg(args, 0).length,
  lower: (...args) => changeCase(getStringArg(args, 0), /[A-Z]+/g, (run) => run.toLowerCase()),
  upper: (...args) => changeCase(getStringArg(args, 0), /[a-z]+/g, (run) => run.toUpperCase()),
  sub(...args) {
    const text = getStringArg(args, 0);
    return text.slice(Math.max(getPositionArg(args, 1, text), 1) - 1, getPositionArg(args, 2, text, -1));
  },
  rep(...args) {
    const text = getStringArg(args, 0);
    const count = Math.max(getInt32Arg(args, 1), 0);
    allocate(text.length * count);
    // Joined, because the result of `repeat` allocates its memory only when it is first read.
    return count === 0 ? '' : [text.repeat(count - 1), text].join('');
  },
  reverse(...args) {
    const buf = Buf.of(getStringArg(args, 0));
    buf.bytes.reverse();
    return toLuaString(buf, 0, buf.size);
  },
  byte(...args) {
    const text = getStringArg(args, 0);
    const from = getPositionArg(args, 1, text, 1);
    const substring = text.slice(Math.max(from, 1) - 1, getPositionArg(args, 2, text, from));
    if (substring.length === 1) return substring.charCodeAt(0);
    if (substring.length > MAX_RESULTS) fail('stack overflow (string slice too long)');
    return Array.from(substring, (char) => char.charCodeAt(0));
  },
  char(...args) {
    const bytes = args.map((_, argIndex) => getInt32Arg(args, argIndex));
    const invalidIndex = bytes.findIndex((byte) => byte < 0 || byte > 255);
    return invalidIndex < 0 ? String.fromCharCode(...bytes) : throwBadArgument(invalidIndex, 'invalid value');
  },
  /** There is no bytecode. Valkey cannot load its own either, so the header of a binary chunk is enough. */
  dump(...args) {
    getFunctionArg(args, 0);
    return '\x1bLuaQ';
  },
};
