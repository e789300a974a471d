/** The library `struct`: values to and from C's binary layouts, with the sizes of a 64-bit machine. */
import { StringBuilder } from '../memory.ts';
import { toNumber } from '../numbers.ts';
import { fail, MAX_RESULTS, type Value, vm } from '../values.ts';
import { getIntegerArg, getNumberArg, getStringArg, type Library, throwBadArgument } from './arguments.ts';
import { packFloat, packInteger, unpackFloat, unpackInteger } from './binary.ts';

const OPTION = /[iIc!]\d*|[^ ]/g;
const SIZES: Record<string, number> = {
  b: 1,
  B: 1,
  h: 2,
  H: 2,
  l: 8,
  L: 8,
  T: 8,
  i: 4,
  I: 4,
  f: 4,
  d: 8,
  x: 1,
  c: 1,
  s: 0,
  '!': 8,
};
const MAX_INTEGER_BYTES = 32;

interface Field {
  letter: string;
  size: number;
  isLittleEndian: boolean;
  alignment: number;
}

function* parseLayout(layout: string): Generator<Field> {
  let isLittleEndian = true;
  let maxAlignment = 1;
  for (const [option] of layout.matchAll(OPTION)) {
    vm.fuel -= 10;
    const [letter] = option;
    const size = option.length > 1 ? Number(option.slice(1)) : SIZES[letter];
    if (size >= 2 ** 31) fail('integral size overflow');
    if (letter === '<' || letter === '>') isLittleEndian = letter === '<';
    else if (size === undefined) throwBadArgument(0, `invalid format option '${letter}'`);
    else if (letter === '!') {
      if (size === 0 || (size & (size - 1)) !== 0) fail(`alignment ${size} is not a power of 2`);
      maxAlignment = size;
    } else {
      if (letter !== 'c' && size > MAX_INTEGER_BYTES)
        fail(`integral size ${size} is larger than limit of ${MAX_INTEGER_BYTES}`);
      yield {
        letter,
        size,
        isLittleEndian,
        alignment: letter === 'c' || size === 0 ? 1 : Math.min(size, maxAlignment),
      };
    }
  }
}

function getPadding(offset: number, { alignment }: Field): number {
  return (alignment - (offset & (alignment - 1))) & (alignment - 1);
}

export const struct: Library = {
  pack(...callArgs) {
    const args = [...callArgs, undefined];
    const out = new StringBuilder();
    let index = 1;
    for (const field of parseLayout(getStringArg(callArgs, 0))) {
      const { letter, size, isLittleEndian } = field;
      out.add('\0'.repeat(getPadding(out.size, field)));
      if (letter === 'x') out.add('\0');
      else if (letter === 's') out.add(`${getStringArg(args, index++)}\0`);
      else if (letter === 'c') {
        const text = getStringArg(args, index++);
        if (text.length < size) throwBadArgument(index, 'string too short');
        out.add(size === 0 ? text : text.slice(0, size));
      } else {
        const pack = letter === 'f' || letter === 'd' ? packFloat : packInteger;
        out.add(pack(getNumberArg(args, index++), size, isLittleEndian));
      }
    }
    return out.finish();
  },
  unpack(...args) {
    const layout = getStringArg(args, 0);
    const data = getStringArg(args, 1);
    let offset = getIntegerArg(args, 2, 1) - 1;
    if (offset < 0) throwBadArgument(2, 'offset must be 1 or greater');
    const values: Value[] = [];
    const readBytes = (size: number) =>
      size >= 0 && offset + size <= data.length
        ? data.slice(offset, (offset += size))
        : throwBadArgument(1, 'data string too short');
    for (const field of parseLayout(layout)) {
      const { letter, size, isLittleEndian } = field;
      if (values.length >= MAX_RESULTS) fail('stack overflow (too many results)');
      offset += getPadding(offset, field);
      const bytes = readBytes(size);
      if (letter === 'f' || letter === 'd') values.push(unpackFloat(bytes, isLittleEndian));
      else if (letter === 's') {
        const end = data.indexOf('\0', offset);
        if (end < 0) fail('unfinished string in data');
        values.push(readBytes(end + 1 - offset).slice(0, -1));
      } else if (letter === 'c') {
        values.push(
          size > 0 ? bytes : readBytes(Math.trunc(toNumber(values.pop()) ?? fail("format 'c0' needs a previous size"))),
        );
      } else if (letter !== 'x') values.push(unpackInteger(bytes, letter >= 'a', isLittleEndian));
    }
    return [...values, offset + 1];
  },
  size(...args) {
    let total = 0;
    for (const field of parseLayout(getStringArg(args, 0))) {
      if (field.letter === 's') throwBadArgument(0, "option 's' has no fixed size");
      if (field.letter === 'c' && field.size === 0) throwBadArgument(0, "option 'c0' has no fixed size");
      total += getPadding(total, field) + field.size;
    }
    return total;
  },
};
