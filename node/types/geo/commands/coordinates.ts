/** Parses and formats the coordinates, units and distances of the geo commands. */
import type { Args } from '../../../protocol/args.ts';
import { Buf, writeText } from '../../../protocol/bytes.ts';
import { ReplyError } from '../../../protocol/errors.ts';
import { formatDouble, trimDecimals, writeDigits, writeInt64, writeTenThousandths } from '../../../protocol/numbers.ts';
import type { RespWriter } from '../../../protocol/resp-writer.ts';
import { MAX_LATITUDE, MAX_LONGITUDE, type Point } from '../geohash.ts';

export const UNIT_SYNTAX = 'M | KM | FT | MI';
const BAD_UNIT = new ReplyError('ERR unsupported unit provided. please use M, KM, FT, MI');
const digits = Buf.allocate(32);

/** Returns the length of the unit in meters. */
export function parseUnit(args: Args, index: number): number {
  if (args.is(index, 'M')) return 1;
  if (args.is(index, 'KM')) return 1000;
  if (args.is(index, 'FT')) return 0.3048;
  if (args.is(index, 'MI')) return 1609.34;
  throw BAD_UNIT;
}

/** Reads a longitude and the latitude after it into `point`. */
export function parsePoint(args: Args, index: number, point: Point): Point {
  const longitude = args.getDouble(index);
  const latitude = args.getDouble(index + 1);
  if (Math.abs(longitude) > MAX_LONGITUDE || Math.abs(latitude) > MAX_LATITUDE) {
    throw new ReplyError(
      `ERR invalid longitude,latitude pair ${formatSixDecimals(longitude)},${formatSixDecimals(latitude)}`,
    );
  }
  point.longitude = longitude;
  point.latitude = latitude;
  return point;
}

/** Formats as C's `%f`. */
function formatSixDecimals(value: number): string {
  if (!Number.isFinite(value)) return formatDouble(value);
  return Math.abs(value) < 1e21 ? value.toFixed(6) : `${BigInt(value)}.000000`;
}

/** Writes four decimals, as a string in RESP3 too. */
export function replyDistance(reply: RespWriter, distance: number): void {
  const scaled = distance * 10_000;
  let rounded = Math.round(scaled);
  if (rounded - scaled === 0.5) rounded -= rounded % 2;
  reply.bulk(digits, 0, writeTenThousandths(rounded, digits, 0));
}

export function replyPoint(reply: RespWriter, { longitude, latitude }: Point): void {
  reply.array(2);
  replyCoordinate(reply, longitude);
  replyCoordinate(reply, latitude);
}

/** Writes 17 decimals, without trailing zeros. */
function replyCoordinate(reply: RespWriter, degrees: number): void {
  reply.formattedDouble(digits, trimDecimals(digits, writeSeventeenDecimals(degrees)));
}

/**
 * Writes the digits of `toFixed(17)` several times faster, by splitting the fraction into parts that multiply exactly.
 */
function writeSeventeenDecimals(degrees: number): number {
  const integerPart = Math.floor(Math.abs(degrees));
  const fraction = Math.abs(degrees) - integerPart;
  const coarse = Math.floor(fraction * 2 ** 26) / 2 ** 26;
  const coarseDigits = Math.floor(coarse * 1e9);
  const rest = coarse * 1e9 - coarseDigits + (fraction - coarse) * 1e9;
  const carry = Math.floor(rest);
  const tail = (rest - carry) * 1e8;
  const lastDigits = Math.round(tail);
  // The last product is rounded, which can matter only near a tie.
  if (Math.abs(tail - lastDigits) > 0.4999 || lastDigits === 1e8) return writeText(degrees.toFixed(17), digits, 0);
  const pointOffset = writeInt64(integerPart, digits, degrees < 0 ? writeText('-', digits, 0) : 0);
  return writeDigits(
    lastDigits,
    8,
    digits,
    writeDigits(coarseDigits + carry, 9, digits, writeText('.', digits, pointOffset)),
  );
}
