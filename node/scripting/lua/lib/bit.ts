/** The library `bit`: operations on signed 32-bit integers. */
import type { LuaFunction } from '../values.ts';
import { type Arguments, getNumberArg, type Library } from './arguments.ts';

/** LuaBitOp adds this, which rounds a fraction to even, and then takes the low bits of the double. */
const ROUNDER = 2 ** 52 + 2 ** 51;
const sum = new DataView(new ArrayBuffer(8));

function getBitsArg(args: Arguments, index: number): number {
  sum.setFloat64(0, getNumberArg(args, index) + ROUNDER, true);
  return sum.getInt32(0, true);
}

function createFold(combine: (a: number, b: number) => number): LuaFunction {
  return (...args) => {
    let bits = getBitsArg(args, 0);
    for (let i = args.length - 1; i > 0; i--) bits = combine(bits, getBitsArg(args, i));
    return bits;
  };
}

function createShift(shift: (bits: number, count: number) => number): LuaFunction {
  return (...args) => shift(getBitsArg(args, 0), getBitsArg(args, 1) & 31) | 0;
}

export const bit: Library = {
  tobit: (...args) => getBitsArg(args, 0),
  bnot: (...args) => ~getBitsArg(args, 0),
  band: createFold((a, b) => a & b),
  bor: createFold((a, b) => a | b),
  bxor: createFold((a, b) => a ^ b),
  lshift: createShift((bits, count) => bits << count),
  rshift: createShift((bits, count) => bits >>> count),
  arshift: createShift((bits, count) => bits >> count),
  rol: createShift((bits, count) => (bits << count) | (bits >>> (32 - count))),
  ror: createShift((bits, count) => (bits >>> count) | (bits << (32 - count))),
  bswap(...args) {
    const bits = getBitsArg(args, 0);
    return (bits >>> 24) | ((bits >>> 8) & 0xff00) | ((bits & 0xff00) << 8) | (bits << 24);
  },
  tohex(...args) {
    const allDigits = (getBitsArg(args, 0) >>> 0).toString(16).padStart(8, '0');
    const count = args.length < 2 ? 8 : getBitsArg(args, 1);
    const digits = allDigits.slice(8 - Math.min(Math.abs(count), 8));
    return count < 0 ? digits.toUpperCase() : digits;
  },
};
