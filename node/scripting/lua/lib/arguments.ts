/** Checks the arguments of library functions, with Lua's messages. Indexes count from 0. */
import { toNumber, toText } from '../numbers.ts';
import { Table } from '../table.ts';
import { fail, getTypeName, type LuaFunction, type Value, vm } from '../values.ts';

export type Arguments = readonly Value[];
export type Library = Record<string, Value>;

export function throwBadArgument(index: number, problem: string): never {
  const { name = '?', kind } = vm.site.left ?? {};
  if (kind === 'method' && index === 0) fail(`calling '${name}' on bad self (${problem})`);
  return fail(`bad argument #${kind === 'method' ? index : index + 1} to '${name}' (${problem})`);
}

function throwWrongType(args: Arguments, index: number, expected: string): never {
  return throwBadArgument(
    index,
    `${expected} expected, got ${index < args.length ? getTypeName(args[index]) : 'no value'}`,
  );
}

export function getAnyArg(args: Arguments, index: number): Value {
  return index < args.length ? args[index] : throwBadArgument(index, 'value expected');
}

export function getStringArg(args: Arguments, index: number): string {
  return toText(args[index]) ?? throwWrongType(args, index, 'string');
}

export function getNumberArg(args: Arguments, index: number): number {
  return toNumber(args[index]) ?? throwWrongType(args, index, 'number');
}

/** Truncates the argument to an integer. A nil argument gives `fallback`, if that is defined. */
export function getIntegerArg(args: Arguments, index: number, fallback?: number): number {
  if (args[index] === undefined && fallback !== undefined) return fallback;
  const value = getNumberArg(args, index);
  return Math.abs(value) < 2 ** 63 ? Math.trunc(value) + 0 : -(2 ** 63);
}

/** Like `getIntegerArg`, for an argument that Lua converts to a C `int`. */
export function getInt32Arg(args: Arguments, index: number, fallback?: number): number {
  return getIntegerArg(args, index, fallback) | 0;
}

export function getTableArg(args: Arguments, index: number): Table {
  const value = args[index];
  return value instanceof Table ? value : throwWrongType(args, index, 'table');
}

export function getFunctionArg(args: Arguments, index: number): LuaFunction {
  const value = args[index];
  return typeof value === 'function' ? value : throwWrongType(args, index, 'function');
}
