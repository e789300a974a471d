/** The library `math`. Random numbers come from the generator of lrand48, so a seed gives Valkey's sequence. */
import { pow } from '../operators.ts';
import { fail, type LuaFunction, NONE, vm } from '../values.ts';
import { getInt32Arg, getNumberArg, type Library, throwBadArgument } from './arguments.ts';

const SAME_AS_JAVASCRIPT = 'abs acos asin atan ceil cos cosh exp floor log log10 sin sinh sqrt tan tanh';
const MAX_RANDOM = 2 ** 31 - 1;
const RADIANS_PER_DEGREE = Math.PI / 180;

function generateRandom(): number {
  vm.randomState = BigInt.asUintN(48, vm.randomState * 0x5deece66dn + 0xbn);
  return (Number(vm.randomState >> 17n) % MAX_RANDOM) / MAX_RANDOM;
}

function createUnary(compute: (x: number) => number): LuaFunction {
  return (...args) => compute(getNumberArg(args, 0));
}

function createBinary(compute: (x: number, y: number) => number): LuaFunction {
  return (...args) => compute(getNumberArg(args, 0), getNumberArg(args, 1));
}

function createExtremum(isBetter: (a: number, b: number) => boolean): LuaFunction {
  return (...args) => {
    let best = getNumberArg(args, 0);
    for (let i = 1; i < args.length; i++) if (isBetter(getNumberArg(args, i), best)) best = getNumberArg(args, i);
    return best;
  };
}

/** Returns `x` * 2^`exponent`. Multiplies in two steps, since the power alone may overflow. */
function scaleByPowerOfTwo(x: number, exponent: number): number {
  const half = Math.trunc(exponent / 2);
  return x === 0 ? x : x * 2 ** half * 2 ** (exponent - half);
}

export const math: Library = {
  ...Object.fromEntries(SAME_AS_JAVASCRIPT.split(' ').map((name) => [name, createUnary(Math[name as 'abs'])])),
  pi: Math.PI,
  huge: Number.POSITIVE_INFINITY,
  atan2: createBinary(Math.atan2),
  pow: createBinary(pow),
  fmod: createBinary((x, y) => x % y),
  mod: createBinary((x, y) => x % y),
  deg: createUnary((x) => x / RADIANS_PER_DEGREE),
  rad: createUnary((x) => x * RADIANS_PER_DEGREE),
  max: createExtremum((a, b) => a > b),
  min: createExtremum((a, b) => a < b),
  ldexp: (...args) => scaleByPowerOfTwo(getNumberArg(args, 0), getInt32Arg(args, 1)),
  frexp(...args) {
    const x = getNumberArg(args, 0);
    if (x === 0 || !Number.isFinite(x)) return [x, 0];
    let exponent = Math.floor(Math.log2(Math.abs(x)));
    while (Math.abs(scaleByPowerOfTwo(x, -exponent)) >= 1) exponent++;
    return [scaleByPowerOfTwo(x, -exponent), exponent];
  },
  modf(...args) {
    const x = getNumberArg(args, 0);
    return [Math.trunc(x), Math.abs(x) === Number.POSITIVE_INFINITY ? 1 / x : x % 1];
  },
  random(...args) {
    const fraction = generateRandom();
    if (args.length === 0) return fraction;
    if (args.length > 2) fail('wrong number of arguments');
    const low = args.length === 1 ? 1 : getInt32Arg(args, 0);
    const high = getInt32Arg(args, args.length - 1);
    if (low > high) throwBadArgument(args.length - 1, 'interval is empty');
    return Math.floor(fraction * (high - low + 1)) + low;
  },
  randomseed(...args) {
    vm.randomState = (BigInt(getInt32Arg(args, 0) >>> 0) << 16n) | 0x330en;
    return NONE;
  },
};
