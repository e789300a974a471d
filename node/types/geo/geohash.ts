/**
 * Locations as the scores of a sorted set.
 *
 * The map is divided into 2^26 columns and as many rows. A score interleaves the bits
 * of a column and a row, the column's first, so all locations in one cell of a
 * coarser grid have scores in one range. The arithmetic is done in the same order
 * as in Valkey, since clients see every digit of it.
 */

/** The number of bits of a column or a row in a score. */
export const FINEST_LEVEL = 26;
const FINEST_CELLS = 2 ** FINEST_LEVEL;
export const MAX_LONGITUDE = 180;
/** The latitude limit of the Web Mercator projection. */
export const MAX_LATITUDE = 85.05112878;
const BASE_32 = '0123456789bcdefghjkmnpqrstuvwxyz';

/** A location, in degrees. */
export class Point {
  longitude = Number.NaN;
  latitude = Number.NaN;

  /** Sets this point to the center of the cell that `score` encodes. */
  decode(score: number): this {
    const high = Math.floor(Math.trunc(score) / 2 ** 32) | 0;
    const low = score | 0;
    this.longitude = getCellCenter(extractEvenBits(high >>> 1) * 65_536 + extractEvenBits(low >>> 1), MAX_LONGITUDE);
    this.latitude = getCellCenter(extractEvenBits(high) * 65_536 + extractEvenBits(low), MAX_LATITUDE);
    return this;
  }

  get score(): number {
    return this.encodeScore(MAX_LATITUDE);
  }

  /** The standard geohash, whose map reaches the poles. A score has too few bits for its eleventh character. */
  get geohash(): string {
    const score = this.encodeScore(90);
    let text = '';
    for (let unit = 2 ** 47; unit > 1; unit /= 32) text += BASE_32[Math.floor(score / unit) & 31];
    return `${text}0`;
  }

  private encodeScore(maxLatitude: number): number {
    return interleave(
      getCell(this.longitude, MAX_LONGITUDE, FINEST_CELLS),
      getCell(this.latitude, maxLatitude, FINEST_CELLS),
    );
  }
}

/** Returns the column or row of a coordinate, in a grid of `cells` that spans `-max` to `max`. */
export function getCell(degrees: number, max: number, cells: number): number {
  return Math.trunc(((degrees + max) / (2 * max)) * cells);
}

/** Returns the coordinate at which a column or row starts. */
export function getCellEdge(cell: number, max: number, cells: number): number {
  return (cell / cells) * (2 * max) - max;
}

function getCellCenter(cell: number, max: number): number {
  return Math.min((getCellEdge(cell, max, FINEST_CELLS) + getCellEdge(cell + 1, max, FINEST_CELLS)) / 2, max);
}

export function interleave(column: number, row: number): number {
  const high = (spreadBits(column >>> 16) << 1) | spreadBits(row >>> 16);
  return high * 2 ** 32 + (((spreadBits(column) << 1) | spreadBits(row)) >>> 0);
}

/** Moves the low 16 bits to the even bit positions. */
function spreadBits(value: number): number {
  let bits = value & 0xffff;
  bits = (bits | (bits << 8)) & 0x00ff00ff;
  bits = (bits | (bits << 4)) & 0x0f0f0f0f;
  bits = (bits | (bits << 2)) & 0x33333333;
  return (bits | (bits << 1)) & 0x55555555;
}

/** The inverse of `spreadBits`. */
function extractEvenBits(value: number): number {
  let bits = value & 0x55555555;
  bits = (bits | (bits >> 1)) & 0x33333333;
  bits = (bits | (bits >> 2)) & 0x0f0f0f0f;
  bits = (bits | (bits >> 4)) & 0x00ff00ff;
  return (bits | (bits >> 8)) & 0xffff;
}
