/** The areas that a search may cover, and distances, on a sphere of the size that Valkey assumes. */
import { Point } from './geohash.ts';

const EARTH_RADIUS_METERS = 6_372_797.560856;
const RADIANS_PER_DEGREE = Math.PI / 180;

/** A bounding box, in degrees. */
export interface Bounds {
  west: number;
  east: number;
  south: number;
  north: number;
}

export interface Area {
  /** The point from which distances are measured. */
  readonly center: Point;
  readonly bounds: Bounds;
  /** The maximum distance of any point of the area from its center. */
  readonly maxDistanceMeters: number;
  /** Returns the distance of `point` from the center, or NaN if it is outside the area. */
  getDistanceMeters(point: Point): number;
}

function getMeridianMeters(fromLatitude: number, toLatitude: number): number {
  return EARTH_RADIUS_METERS * Math.abs(toLatitude * RADIANS_PER_DEGREE - fromLatitude * RADIANS_PER_DEGREE);
}

/** Uses the haversine formula. */
function getGreatCircleMeters(
  fromLongitude: number,
  fromLatitude: number,
  toLongitude: number,
  toLatitude: number,
): number {
  const longitudeSine = Math.sin((toLongitude * RADIANS_PER_DEGREE - fromLongitude * RADIANS_PER_DEGREE) / 2);
  if (longitudeSine === 0) return getMeridianMeters(fromLatitude, toLatitude);
  const from = fromLatitude * RADIANS_PER_DEGREE;
  const to = toLatitude * RADIANS_PER_DEGREE;
  const latitudeSine = Math.sin((to - from) / 2);
  const haversine = latitudeSine * latitudeSine + Math.cos(from) * Math.cos(to) * longitudeSine * longitudeSine;
  return 2 * EARTH_RADIUS_METERS * Math.asin(Math.sqrt(Math.min(haversine, 1)));
}

export function getMetersBetween(from: Point, to: Point): number {
  return getGreatCircleMeters(from.longitude, from.latitude, to.longitude, to.latitude);
}

/** Returns the bounding box around a point. Its width is that of the edge nearer the pole, which spans more degrees. */
function getBoundsAround({ longitude, latitude }: Point, halfWidthMeters: number, halfHeightMeters: number): Bounds {
  const halfHeight = halfHeightMeters / EARTH_RADIUS_METERS / RADIANS_PER_DEGREE;
  const polarEdgeLatitude = latitude < 0 ? latitude - halfHeight : latitude + halfHeight;
  const halfWidth =
    halfWidthMeters / EARTH_RADIUS_METERS / Math.cos(polarEdgeLatitude * RADIANS_PER_DEGREE) / RADIANS_PER_DEGREE;
  return {
    west: longitude - halfWidth,
    east: longitude + halfWidth,
    south: latitude - halfHeight,
    north: latitude + halfHeight,
  };
}

export class Circle implements Area {
  readonly center: Point;
  readonly bounds: Bounds;
  readonly maxDistanceMeters: number;

  constructor(center: Point, radiusMeters: number) {
    this.center = center;
    this.bounds = getBoundsAround(center, radiusMeters, radiusMeters);
    this.maxDistanceMeters = radiusMeters;
  }

  getDistanceMeters(point: Point): number {
    // This skips the trigonometry for most candidates. The millimeter exceeds the rounding error of both formulas.
    if (getMeridianMeters(this.center.latitude, point.latitude) > this.maxDistanceMeters + 0.001) return Number.NaN;
    const meters = getMetersBetween(this.center, point);
    return meters > this.maxDistanceMeters ? Number.NaN : meters;
  }
}

export class Box implements Area {
  readonly center: Point;
  readonly bounds: Bounds;
  readonly maxDistanceMeters: number;
  private readonly halfWidthMeters: number;
  private readonly halfHeightMeters: number;

  constructor(center: Point, widthMeters: number, heightMeters: number) {
    this.center = center;
    this.halfWidthMeters = widthMeters / 2;
    this.halfHeightMeters = heightMeters / 2;
    this.bounds = getBoundsAround(center, this.halfWidthMeters, this.halfHeightMeters);
    this.maxDistanceMeters = Math.hypot(this.halfWidthMeters, this.halfHeightMeters);
  }

  getDistanceMeters(point: Point): number {
    const { center } = this;
    const isOutside =
      getMeridianMeters(point.latitude, center.latitude) > this.halfHeightMeters ||
      getGreatCircleMeters(point.longitude, point.latitude, center.longitude, point.latitude) > this.halfWidthMeters;
    return isOutside ? Number.NaN : getMetersBetween(center, point);
  }
}

/** A polygon's edges are straight on a map of longitudes and latitudes. Its center is the mean of its vertices in space. */
export class Polygon implements Area {
  readonly center = new Point();
  readonly bounds: Bounds = { west: Infinity, east: -Infinity, south: Infinity, north: -Infinity };
  readonly maxDistanceMeters: number;
  private readonly vertices: readonly Point[];

  constructor(vertices: readonly Point[]) {
    this.vertices = vertices;
    const { center, bounds } = this;
    let [x, y, z] = [0, 0, 0];
    for (const { longitude, latitude } of vertices) {
      x += Math.cos(latitude * RADIANS_PER_DEGREE) * Math.cos(longitude * RADIANS_PER_DEGREE);
      y += Math.cos(latitude * RADIANS_PER_DEGREE) * Math.sin(longitude * RADIANS_PER_DEGREE);
      z += Math.sin(latitude * RADIANS_PER_DEGREE);
      bounds.west = Math.min(bounds.west, longitude);
      bounds.east = Math.max(bounds.east, longitude);
      bounds.south = Math.min(bounds.south, latitude);
      bounds.north = Math.max(bounds.north, latitude);
    }
    center.longitude = Math.atan2(y, x) / RADIANS_PER_DEGREE;
    center.latitude = Math.atan2(z, Math.sqrt(x * x + y * y)) / RADIANS_PER_DEGREE;
    const getMaxDistanceAt = (longitude: number) =>
      Math.max(
        getGreatCircleMeters(center.longitude, center.latitude, longitude, bounds.south),
        getGreatCircleMeters(center.longitude, center.latitude, longitude, bounds.north),
      );
    this.maxDistanceMeters = Math.max(getMaxDistanceAt(bounds.west), getMaxDistanceAt(bounds.east));
  }

  /** A point is inside if an odd number of edges pass east of it. */
  getDistanceMeters(point: Point): number {
    const { longitude, latitude } = point;
    let isInside = false;
    let from = this.vertices[this.vertices.length - 1];
    for (const to of this.vertices) {
      if (to.latitude > latitude !== from.latitude > latitude) {
        const crossingOffset =
          ((from.longitude - to.longitude) * (latitude - to.latitude)) / (from.latitude - to.latitude);
        if (longitude < crossingOffset + to.longitude) isInside = !isInside;
      }
      from = to;
    }
    return isInside ? getMetersBetween(this.center, point) : Number.NaN;
  }
}
