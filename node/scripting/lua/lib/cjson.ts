/** The library `cjson`. Its settings persist between scripts, as in Valkey. */
import { StringBuilder } from '../memory.ts';
import { formatNumber } from '../numbers.ts';
import { Table } from '../table.ts';
import { fail, getTypeName, type LuaFunction, type Value } from '../values.ts';
import { type Arguments, getInt32Arg, getStringArg, type Library, throwBadArgument } from './arguments.ts';
import { JsonDecoder } from './json-decoder.ts';

const MAX_INT = 2 ** 31 - 1;
/** Applies whatever depth a script configures, since nesting uses the JavaScript stack. */
const MAX_DEPTH = 1000;
const NEEDS_ESCAPE = /["\\/]|[^ -~\x80-\xff]/g;

class Settings {
  encode_max_depth = MAX_DEPTH;
  decode_max_depth = MAX_DEPTH;
  encode_number_precision = 14;
  encode_keep_buffer = true;
  encode_invalid_numbers: boolean | 'null' = false;
  decode_invalid_numbers = true;
  convertsSparse = false;
  sparseRatio = 2;
  sparseSafe = 10;
}

function escapeChar(char: string): string {
  if (char === '/') return '\\/';
  return char === '\x7f' ? '\\u007f' : JSON.stringify(char).slice(1, -1);
}

class JsonEncoder {
  readonly out = new StringBuilder();
  private readonly settings: Settings;

  constructor(settings: Settings) {
    this.settings = settings;
  }

  encodeValue(value: Value, depth: number): void {
    if (typeof value === 'string') this.encodeString(value);
    else if (typeof value === 'number') this.out.add(this.formatNumber(value));
    else if (value instanceof Table) this.encodeTable(value, depth + 1);
    else if (value === undefined || value === null || typeof value === 'boolean') this.out.add(String(value ?? null));
    else fail(`Cannot serialise ${getTypeName(value)}: type not supported`);
  }

  private encodeString(text: string): void {
    this.out.add('"');
    this.out.addReplaced(text, NEEDS_ESCAPE, escapeChar);
    this.out.add('"');
  }

  private formatNumber(value: number): string {
    const { encode_invalid_numbers: invalid, encode_number_precision: precision } = this.settings;
    if (!Number.isFinite(value) && invalid !== true)
      return invalid || fail('Cannot serialise number: must not be NaN or Inf');
    return Number.isNaN(value) ? 'nan' : formatNumber(value, precision);
  }

  private encodeTable(table: Table, depth: number): void {
    const { out, settings } = this;
    if (depth > Math.min(settings.encode_max_depth, MAX_DEPTH)) fail(`Cannot serialise, excessive nesting (${depth})`);
    const { count, highestIndex } = table.countKeys();
    const isSparse =
      settings.sparseRatio > 0 && highestIndex > Math.max(count * settings.sparseRatio, settings.sparseSafe);
    if (isSparse && !settings.convertsSparse) fail('Cannot serialise table: excessively sparse array');
    if (highestIndex > 0 && !isSparse) {
      for (let index = 1; index <= highestIndex; index++) {
        out.add(index === 1 ? '[' : ',');
        this.encodeValue(table.get(index), depth);
      }
      return out.add(']');
    }
    let separator = '{';
    for (let cursor = table.advance(-1); cursor >= 0; cursor = table.advance(cursor)) {
      const key = table.getKey(cursor);
      if (typeof key !== 'string' && typeof key !== 'number') {
        fail(`Cannot serialise ${getTypeName(key)}: table key must be a number or string`);
      }
      out.add(separator);
      this.encodeString(typeof key === 'number' ? this.formatNumber(key) : key);
      out.add(':');
      this.encodeValue(table.getValue(cursor), depth);
      separator = ',';
    }
    out.add(count === 0 ? '{}' : '}');
  }
}

type Parser = (args: Arguments, index: number) => Value;

function createRangeParser(min: number, max: number): Parser {
  return (args, index) => {
    const value = getInt32Arg(args, index);
    return value >= min && value <= max ? value : throwBadArgument(0, `expected integer between ${min} and ${max}`);
  };
}

function createSwitchParser(extraOption?: string): Parser {
  return (args, index) => {
    if (typeof args[index] === 'boolean') return args[index];
    const option = getStringArg(args, index);
    if (option === 'on' || option === 'off') return option === 'on';
    return option === extraOption ? option : throwBadArgument(index, `invalid option '${option}'`);
  };
}

function getOnlyArg(args: Arguments): Value {
  return args.length === 1 ? args[0] : throwBadArgument(0, 'expected 1 argument');
}

export function createCjson(): Library {
  const settings = new Settings();
  /** Creates a Lua function that updates each setting for which it gets a value, and returns them all. */
  function createAccessor(parsers: Partial<Record<keyof Settings, Parser>>): LuaFunction {
    const entries = Object.entries(parsers) as [keyof Settings, Parser][];
    return (...args) => {
      if (args.length > entries.length) throwBadArgument(entries.length, 'found too many arguments');
      return entries.map(([name, parse], index) => {
        if (args[index] !== undefined) Object.assign(settings, { [name]: parse(args, index) });
        return settings[name];
      });
    };
  }
  return {
    _NAME: 'cjson',
    _VERSION: '2.1.0',
    null: null,
    new: () => Table.of(createCjson()),
    encode(...args) {
      const encoder = new JsonEncoder(settings);
      encoder.encodeValue(getOnlyArg(args), 0);
      return encoder.out.finish();
    },
    decode(...args) {
      const text = getStringArg([getOnlyArg(args)], 0);
      return new JsonDecoder(
        text,
        Math.min(settings.decode_max_depth, MAX_DEPTH),
        settings.decode_invalid_numbers,
      ).decode();
    },
    encode_max_depth: createAccessor({ encode_max_depth: createRangeParser(1, MAX_INT) }),
    decode_max_depth: createAccessor({ decode_max_depth: createRangeParser(1, MAX_INT) }),
    encode_number_precision: createAccessor({ encode_number_precision: createRangeParser(1, 14) }),
    encode_keep_buffer: createAccessor({ encode_keep_buffer: createSwitchParser() }),
    encode_invalid_numbers: createAccessor({ encode_invalid_numbers: createSwitchParser('null') }),
    decode_invalid_numbers: createAccessor({ decode_invalid_numbers: createSwitchParser() }),
    encode_sparse_array: createAccessor({
      convertsSparse: createSwitchParser(),
      sparseRatio: createRangeParser(0, MAX_INT),
      sparseSafe: createRangeParser(0, MAX_INT),
    }),
  };
}
