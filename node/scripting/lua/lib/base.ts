/** Lua's basic functions, as far as Valkey offers them. */
import { getHeapStatistics } from 'node:v8';
import { compile } from '../compiler/compile.ts';
import { StringBuilder } from '../memory.ts';
import { toNumber, toText } from '../numbers.ts';
import { callFromLibrary, getMetamethod, getMetatable } from '../operators.ts';
import { asLuaError, getSiteAtLevel } from '../stack.ts';
import { checkKey, READ_ONLY, Table } from '../table.ts';
import {
  fail,
  formatPosition,
  getAll,
  getFirst,
  getTypeName,
  isTrue,
  LuaError,
  type LuaFunction,
  MAX_RESULTS,
  NONE,
  type Task,
  truncateAtNul,
  type Value,
  type Values,
  vm,
} from '../values.ts';
import {
  getAnyArg,
  getFunctionArg,
  getInt32Arg,
  getStringArg,
  getTableArg,
  type Library,
  throwBadArgument,
} from './arguments.ts';

const CHUNK_NAME_BYTES = { runtimeError: 60, syntaxError: 80 };
const GC_OPTIONS = ['stop', 'restart', 'collect', 'count', 'step', 'setpause', 'setstepmul'];

const addresses = new WeakMap<object, number>();

/** Implements `tostring` without metamethods. The address of a table or function is a serial number. */
export function toDisplayString(value: Value): string {
  if (value === undefined || typeof value === 'boolean') return String(value ?? 'nil');
  if (typeof value === 'string' || typeof value === 'number') return toText(value) as string;
  if (value === null) return 'userdata: (nil)';
  if (!addresses.has(value)) addresses.set(value, (vm.lastAddress += 16));
  return `${getTypeName(value)}: 0x${addresses.get(value)?.toString(16)}`;
}

const next: LuaFunction = (...args) => {
  const table = getTableArg(args, 0);
  const cursor = table.advance(table.getCursor(args[1]));
  return cursor < 0 ? undefined : [table.getKey(cursor), table.getValue(cursor)];
};

const getNextIndexed: LuaFunction = (...args) => {
  const index = getInt32Arg(args, 1) + 1;
  const value = getTableArg(args, 0).get(index);
  return value === undefined ? NONE : [index, value];
};

function parseInBase(text: string, base: number): number | undefined {
  if (base < 2 || base > 36) throwBadArgument(1, 'base out of range');
  vm.fuel -= text.length;
  const [, sign, digits] = (base === 16 ? /^([+-]?)(?:0x)?(\w+)$/i : /^([+-]?)(\w+)$/).exec(text.trim()) ?? [];
  if (digits === undefined) return undefined;
  for (const digit of digits) if (Number.isNaN(Number.parseInt(digit, base))) return undefined;
  const value = Number.parseInt(digits, base);
  // C's strtoul saturates, and negates without a sign.
  return sign === '-' && value > 0 && value < 2 ** 64 ? 2 ** 64 - value : Math.min(value, 2 ** 64);
}

function getHeapKilobytes(): number {
  return getHeapStatistics().used_heap_size / 1024;
}

function* callToStringMetamethod(handler: Value, value: Value): Task {
  return getFirst(yield callFromLibrary(handler, [value]));
}

export const base: Library = {
  _VERSION: 'Lua 5.1',
  next,
  pairs: (...args) => [next, getTableArg(args, 0), undefined],
  ipairs: (...args) => [getNextIndexed, getTableArg(args, 0), 0],
  type: (...args) => getTypeName(getAnyArg(args, 0)),
  rawequal: (...args) => getAnyArg(args, 0) === getAnyArg(args, 1),
  rawget: (...args) => getTableArg(args, 0).get(getAnyArg(args, 1)),
  gcinfo: () => Math.floor(getHeapKilobytes()),
  rawset(...args) {
    const table = getTableArg(args, 0);
    const [key, value] = [getAnyArg(args, 1), getAnyArg(args, 2)];
    checkKey(key, { ...vm.site, isInLibrary: true });
    table.set(key, value);
    return table;
  },
  tostring(...args) {
    const handler = getMetamethod(getAnyArg(args, 0), '__tostring');
    return handler === undefined ? toDisplayString(args[0]) : callToStringMetamethod(handler, args[0]);
  },
  tonumber(...args) {
    const radix = getInt32Arg(args, 1, 10);
    return radix === 10 ? toNumber(getAnyArg(args, 0)) : parseInBase(getStringArg(args, 0), radix);
  },
  assert(...args) {
    return isTrue(getAnyArg(args, 0))
      ? args
      : fail(args[1] === undefined ? 'assertion failed!' : truncateAtNul(getStringArg(args, 1)));
  },
  error(...args) {
    const level = getInt32Arg(args, 1, 1);
    const text = toText(args[0]);
    throw new LuaError(text === undefined || level <= 0 ? args[0] : formatPosition(getSiteAtLevel(level)) + text);
  },
  select(...args) {
    if (typeof args[0] === 'string' && args[0].startsWith('#')) return args.length - 1;
    const index = getInt32Arg(args, 0);
    const start = index < 0 ? args.length + index : index;
    return start < 1 ? throwBadArgument(0, 'index out of range') : args.slice(start);
  },
  unpack(...args) {
    const table = getTableArg(args, 0);
    const from = getInt32Arg(args, 1, 1);
    const to = getInt32Arg(args, 2, table.length);
    if (to - from + 1 + args.length > MAX_RESULTS) fail('too many results to unpack');
    const values: Value[] = [];
    for (let index = from; index <= to; index++) values.push(table.get(index));
    return values;
  },
  getmetatable(...args) {
    return getMetamethod(getAnyArg(args, 0), '__metatable') ?? getMetatable(args[0]);
  },
  setmetatable(...args) {
    const table = getTableArg(args, 0);
    const [, metatable] = args;
    if (args.length < 2 || !(metatable === undefined || metatable instanceof Table)) {
      throwBadArgument(1, 'nil or table expected');
    }
    if (getMetamethod(table, '__metatable') !== undefined) fail('cannot change a protected metatable');
    if (table.isReadOnly) throw new LuaError(READ_ONLY);
    table.metatable = metatable;
    return table;
  },
  /** V8 decides when to collect, so this only reports. */
  collectgarbage(...args) {
    const option = args[0] === undefined ? 'collect' : getStringArg(args, 0);
    if (!GC_OPTIONS.includes(option)) throwBadArgument(0, `invalid option '${option}'`);
    return option === 'count' ? getHeapKilobytes() : option === 'step' || 0;
  },
  *pcall(...args): Task {
    const callee = getAnyArg(args, 0);
    try {
      return [true, ...getAll(yield callFromLibrary(callee, args.slice(1)))];
    } catch (error) {
      const { value } = asLuaError(error);
      // A command's error is a table, which Valkey's pcall converts to its text.
      return [false, (value instanceof Table ? toText(value.get('err')) : undefined) ?? value];
    }
  },
  *xpcall(...args): Task {
    const handler = getAnyArg(args, 1);
    try {
      return [true, ...getAll(yield callFromLibrary(args[0], NONE))];
    } catch (error) {
      const { value } = asLuaError(error);
      try {
        return [false, getFirst(yield callFromLibrary(handler, [value]))];
      } catch (handlerError) {
        asLuaError(handlerError);
        return [false, 'error in error handling'];
      }
    }
  },
};

/** Abbreviates the `name` of a chunk as Lua does for a buffer of `bufferBytes`. */
function formatChunkName(name: string, bufferBytes: number): string {
  if (name.startsWith('=')) return name.slice(1, bufferBytes);
  if (name.startsWith('@')) {
    const maxPathLength = bufferBytes - 8;
    return name.length - 1 > maxPathLength ? `...${name.slice(-maxPathLength)}` : name.slice(1);
  }
  const excerpt = name.slice(0, bufferBytes - 17).split(/[\r\n]/)[0];
  return `[string "${excerpt}${excerpt.length < name.length ? '...' : ''}"]`;
}

/** Creates `loadstring` and `load`, whose chunks use the table that `getGlobals` returns. */
export function createLoaders(getGlobals: () => Table): Library {
  function load(source: string, name: string): Values {
    const chunk = formatChunkName(truncateAtNul(name), CHUNK_NAME_BYTES.runtimeError);
    const result = compile(source, { globals: getGlobals(), chunkName: chunk, mayReceiveMetatables: true });
    if ('body' in result) return result.body;
    return [undefined, result.formatMessage(formatChunkName(truncateAtNul(name), CHUNK_NAME_BYTES.syntaxError))];
  }
  return {
    loadstring: (...args) => load(getStringArg(args, 0), getStringArg(args, args[1] === undefined ? 0 : 1)),
    *load(...args): Task {
      const reader = getFunctionArg(args, 0);
      const name = args[1] === undefined ? '=(load)' : getStringArg(args, 1);
      const source = new StringBuilder();
      for (;;) {
        const chunk = getFirst(yield callFromLibrary(reader, NONE));
        if (chunk === undefined || chunk === '') return load(source.finish(), name);
        const text = toText(chunk);
        if (text === undefined) return [undefined, 'reader function must return a string'];
        source.add(text);
      }
    },
  };
}
