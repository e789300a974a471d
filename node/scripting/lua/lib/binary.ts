/** Numbers to and from byte strings, for `struct` and `cmsgpack`. */
import { toUnsigned } from '../numbers.ts';

const scratch = Buffer.alloc(8);

function applyEndianness(bytes: Buffer, isLittleEndian: boolean): Buffer {
  return isLittleEndian ? bytes.reverse() : bytes;
}

/** Encodes 64-bit two's complement, truncated or zero-padded to `size` bytes. */
export function packInteger(value: number, size: number, isLittleEndian = false): string {
  let rest = toUnsigned(value);
  let text = '';
  for (let i = 0; i < size; i++, rest >>= 8n) {
    const char = String.fromCharCode(Number(rest & 255n));
    text = isLittleEndian ? text + char : char + text;
  }
  return text;
}

export function unpackInteger(text: string, isSigned: boolean, isLittleEndian = false): number {
  let bits = 0n;
  for (let i = 0; i < text.length; i++) {
    bits = (bits << 8n) | BigInt(text.charCodeAt(isLittleEndian ? text.length - 1 - i : i));
  }
  const width = Math.min(text.length * 8, 64);
  return Number(isSigned ? BigInt.asIntN(width, bits) : BigInt.asUintN(width, bits));
}

export function packFloat(value: number, size: number, isLittleEndian = false): string {
  if (size === 4) scratch.writeFloatBE(value);
  else scratch.writeDoubleBE(value);
  return applyEndianness(scratch.subarray(0, size), isLittleEndian).toString('latin1');
}

export function unpackFloat(text: string, isLittleEndian = false): number {
  const bytes = applyEndianness(Buffer.from(text, 'latin1'), isLittleEndian);
  return text.length === 4 ? bytes.readFloatBE() : bytes.readDoubleBE();
}
