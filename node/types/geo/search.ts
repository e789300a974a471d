/**
 * Finds the members of a sorted set that are in an area.
 *
 * The search picks a grid so coarse that the center's cell and its eight neighbors cover
 * the area, and tests the members of those cells. The grid and the order of the
 * cells are Valkey's, because an unsorted reply and COUNT with ANY expose them.
 */

import type { Value } from '../../structures/value.ts';
import { Boundary } from '../sorted-set/boundary.ts';
import { SortedSetReader } from '../sorted-set/reader.ts';
import { countBefore, getSortedSetSize } from '../sorted-set/sorted-set.ts';
import type { Area } from './areas.ts';
import { FINEST_LEVEL, getCell, getCellEdge, interleave, MAX_LATITUDE, MAX_LONGITUDE, Point } from './geohash.ts';

const HALF_EQUATOR_METERS = 20_037_726.37;
/** The steps east and north to each of the nine cells. */
const STEPS_EAST = [0, 0, 0, 1, -1, 1, -1, 1, -1];
const STEPS_NORTH = [0, 1, -1, 0, 0, 1, 1, -1, -1];

const reader = new SortedSetReader();
const boundary = new Boundary();
const point = new Point();

/** The columns or the rows of a grid, relative to the center of an area. */
class Axis {
  private readonly max: number;
  private cellCount = 0;
  private centerCell = 0;
  private low = Number.NaN;
  private high = Number.NaN;

  constructor(max: number) {
    this.max = max;
  }

  setPosition(level: number, center: number, low: number, high: number): void {
    this.cellCount = 1 << level;
    this.centerCell = getCell(Math.max(-this.max, Math.min(center, this.max)), this.max, this.cellCount);
    this.low = low;
    this.high = high;
  }

  /** Returns the cell `step` cells from the center's. The grid wraps around. */
  getNeighborCell(step: number): number {
    return step === 0 ? this.centerCell : (this.centerCell + step) & (this.cellCount - 1);
  }

  get isCovered(): boolean {
    return !(
      this.getEdge(this.getNeighborCell(1) + 1) < this.high || this.getEdge(this.getNeighborCell(-1)) > this.low
    );
  }

  /** Returns true if the area ends before the neighboring cell in the direction of `step`. */
  endsBefore(step: number): boolean {
    return step > 0
      ? this.getEdge(this.centerCell + 1) > this.high
      : step < 0 && this.getEdge(this.centerCell) < this.low;
  }

  private getEdge(cell: number): number {
    return getCellEdge(cell, this.max, this.cellCount);
  }
}

const columns = new Axis(MAX_LONGITUDE);
const rows = new Axis(MAX_LATITUDE);

function positionGrid({ center, bounds }: Area, level: number): void {
  columns.setPosition(level, center.longitude, bounds.west, bounds.east);
  rows.setPosition(level, center.latitude, bounds.south, bounds.north);
}

/** Positions the grid, and returns its level: the number of bits of a column or row. */
function chooseGrid(area: Area): number {
  let level = FINEST_LEVEL;
  if (area.maxDistanceMeters > 0) {
    const latitude = Math.abs(area.center.latitude);
    // Cells narrow towards the poles.
    level = latitude > 80 ? -3 : latitude > 66 ? -2 : -1;
    for (let meters = area.maxDistanceMeters; meters < HALF_EQUATOR_METERS && level < FINEST_LEVEL; meters *= 2)
      level++;
    level = Math.max(level, 1);
  }
  positionGrid(area, level);
  if (level > 1 && !(columns.isCovered && rows.isCovered)) positionGrid(area, --level);
  return level;
}

/** A member in the area. Its name is not read yet, since COUNT may discard it. */
export interface GeoMatch {
  /** The argument for `SortedSetReader.loadHandle`. */
  readonly handle: number;
  readonly meters: number;
}

/** Returns the members of `value` that are in `area`, at most `limit` of them. */
export function searchArea(value: Value, area: Area, limit: number): GeoMatch[] {
  const level = chooseGrid(area);
  const scoresPerCell = (1 << (FINEST_LEVEL - level)) * (1 << (FINEST_LEVEL - level));
  const size = getSortedSetSize(value);
  const matches: GeoMatch[] = [];
  let previousCell = -1;
  for (let i = 0; i < STEPS_EAST.length && matches.length < limit; i++) {
    if (level > 1 && (columns.endsBefore(STEPS_EAST[i]) || rows.endsBefore(STEPS_NORTH[i]))) continue;
    const cell = interleave(columns.getNeighborCell(STEPS_EAST[i]), rows.getNeighborCell(STEPS_NORTH[i]));
    // In a grid of two by two, opposite neighbors are the same cell.
    if (cell === previousCell) continue;
    previousCell = cell;
    const firstRank = countBefore(value, boundary.setScore(cell * scoresPerCell, false));
    const endScore = (cell + 1) * scoresPerCell;
    reader.open(value, firstRank, size - firstRank);
    while (matches.length < limit) {
      const handle = reader.readNextHandle();
      if (handle === 0 || reader.score >= endScore) break;
      const meters = area.getDistanceMeters(point.decode(reader.score));
      if (!Number.isNaN(meters)) matches.push({ handle, meters });
    }
  }
  return matches;
}
