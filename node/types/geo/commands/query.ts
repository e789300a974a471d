/** The arguments of a geo search, in the syntax of GEORADIUS or of GEOSEARCH. */
import type { Args } from '../../../protocol/args.ts';
import { ReplyError, SYNTAX_ERROR } from '../../../protocol/errors.ts';
import type { Value } from '../../../structures/value.ts';
import { finder, findMember } from '../../sorted-set/commands/common.ts';
import { type Area, Box, Circle, Polygon } from '../areas.ts';
import { Point } from '../geohash.ts';
import { parsePoint, parseUnit } from './coordinates.ts';

const BAD_RADIUS = new ReplyError('ERR need numeric radius');
const BAD_WIDTH = new ReplyError('ERR need numeric width');
const BAD_HEIGHT = new ReplyError('ERR need numeric height');
const NEGATIVE_RADIUS = new ReplyError('ERR radius cannot be negative');
const NEGATIVE_SIDE = new ReplyError('ERR height or width cannot be negative');
const BAD_VERTEX_COUNT = new ReplyError('ERR invalid number of vertices');
const TOO_FEW_VERTICES = new ReplyError('ERR GEOSEARCH BYPOLYGON must have at least 3 vertices');
const BAD_COUNT = new ReplyError('ERR COUNT must be > 0');
const ANY_WITHOUT_COUNT = new ReplyError('ERR the ANY argument requires COUNT argument');

export const enum Order {
  AsFound,
  NearestFirst,
  FarthestFirst,
}

export class Query {
  unitMeters = 1;
  withDistance = false;
  withScore = false;
  withPoint = false;
  order = Order.AsFound;
  count = Number.POSITIVE_INFINITY;
  /** True for ANY: the search ends with the first `count` members that it finds. */
  isAny = false;
  /** The index of the destination key, or 0. */
  storeIndex = 0;
  storesDistance = false;
  private readonly args: Args;
  /** Undefined if the key is missing. The arguments are still validated. */
  private readonly set: Value | undefined;
  private readonly center = new Point();
  private origin: 'member' | 'point' | undefined = undefined;
  private shape: 'circle' | 'box' | 'polygon' | undefined = undefined;
  /** A circle's radius is its width. */
  private widthMeters = Number.NaN;
  private heightMeters = Number.NaN;
  private vertices: Point[] = [];

  constructor(args: Args, set: Value | undefined) {
    this.args = args;
    this.set = set;
  }

  /** Parses the GEORADIUS family. */
  parseRadius(byMember: boolean, mayStore: boolean): this {
    const { args } = this;
    const optionsIndex = byMember ? 5 : 6;
    if (byMember) this.readMember(2);
    else parsePoint(args, 2, this.center);
    if (!byMember || this.set !== undefined) this.readCircle(optionsIndex - 2);
    for (let index = optionsIndex; index < args.count; index++) {
      if (mayStore && isStoreOption(args, index)) {
        this.storesDistance = args.is(index, 'STOREDIST');
        this.storeIndex = ++index;
      } else index = this.readReplyOption(index);
    }
    this.checkStore('STORE option in GEORADIUS');
    return this.validateCountAndOrder();
  }

  /** Parses GEOSEARCH or GEOSEARCHSTORE. */
  parseSearch(stores: boolean): this {
    const { args } = this;
    if (stores) this.storeIndex = 1;
    for (let index = stores ? 3 : 2; index < args.count; index++) {
      if (stores && args.is(index, 'STOREDIST')) this.storesDistance = true;
      else index = this.readAreaOption(index) ?? this.readReplyOption(index);
    }
    this.checkStore('GEOSEARCHSTORE');
    if (this.origin === undefined && this.shape !== 'polygon')
      throw this.createMissingOptionError('FROMMEMBER or FROMLONLAT');
    if (this.shape === undefined) throw this.createMissingOptionError('BYRADIUS, BYBOX and BYPOLYGON');
    return this.validateCountAndOrder();
  }

  createArea(): Area {
    if (this.shape === 'polygon') return new Polygon(this.vertices);
    if (this.shape === 'box') return new Box(this.center, this.widthMeters, this.heightMeters);
    return new Circle(this.center, this.widthMeters);
  }

  /** Returns the index of the option's last argument, or undefined if no area option is valid at `index`. */
  private readAreaOption(index: number): number | undefined {
    const { args, origin, shape } = this;
    const remainingCount = args.count - index - 1;
    if (remainingCount >= 1 && args.is(index, 'FROMMEMBER') && origin !== 'point' && shape !== 'polygon') {
      this.readMember(index + 1);
      this.origin = 'member';
      return index + 1;
    }
    if (remainingCount >= 2 && args.is(index, 'FROMLONLAT') && origin !== 'member' && shape !== 'polygon') {
      parsePoint(args, index + 1, this.center);
      this.origin = 'point';
      return index + 2;
    }
    if (remainingCount >= 2 && args.is(index, 'BYRADIUS') && (shape ?? 'circle') === 'circle')
      return this.readCircle(index + 1);
    if (remainingCount >= 3 && args.is(index, 'BYBOX') && (shape ?? 'box') === 'box') return this.readBox(index + 1);
    if (
      remainingCount >= 2 &&
      args.is(index, 'BYPOLYGON') &&
      (shape ?? 'polygon') === 'polygon' &&
      origin === undefined
    ) {
      return this.readPolygon(index + 1);
    }
    return undefined;
  }

  /** Returns the index of the option's last argument. */
  private readReplyOption(index: number): number {
    const { args } = this;
    if (args.is(index, 'WITHDIST')) this.withDistance = true;
    else if (args.is(index, 'WITHHASH')) this.withScore = true;
    else if (args.is(index, 'WITHCOORD')) this.withPoint = true;
    else if (args.is(index, 'ANY')) this.isAny = true;
    else if (args.is(index, 'ASC')) this.order = Order.NearestFirst;
    else if (args.is(index, 'DESC')) this.order = Order.FarthestFirst;
    else if (args.is(index, 'COUNT') && index + 1 < args.count) {
      this.count = args.getInt(index + 1);
      if (this.count <= 0) throw BAD_COUNT;
      return index + 1;
    } else throw SYNTAX_ERROR;
    return index;
  }

  private readMember(index: number): void {
    const { args, set } = this;
    if (set === undefined) return;
    if (!findMember(set, args, index)) {
      // Valkey quotes the member as a C string.
      throw new ReplyError(`ERR member ${args.getText(index).split('\0', 1)[0]} does not exist`);
    }
    this.center.decode(finder.score);
  }

  private readCircle(index: number): number {
    const radius = this.args.getDouble(index, BAD_RADIUS);
    if (radius < 0) throw NEGATIVE_RADIUS;
    this.unitMeters = parseUnit(this.args, index + 1);
    this.widthMeters = radius * this.unitMeters;
    this.shape = 'circle';
    return index + 1;
  }

  private readBox(index: number): number {
    const width = this.args.getDouble(index, BAD_WIDTH);
    const height = this.args.getDouble(index + 1, BAD_HEIGHT);
    if (width < 0 || height < 0) throw NEGATIVE_SIDE;
    this.unitMeters = parseUnit(this.args, index + 2);
    this.widthMeters = width * this.unitMeters;
    this.heightMeters = height * this.unitMeters;
    this.shape = 'box';
    return index + 2;
  }

  private readPolygon(index: number): number {
    const { args } = this;
    const count = args.getIntInRange(index, -(2 ** 31), 2 ** 31 - 1, BAD_VERTEX_COUNT);
    if (count < 3 || index + 2 * count >= args.count) throw TOO_FEW_VERTICES;
    this.vertices = Array.from({ length: count }, (_, i) => parsePoint(args, index + 1 + 2 * i, new Point()));
    this.shape = 'polygon';
    return index + 2 * count;
  }

  private createMissingOptionError(options: string): ReplyError {
    return new ReplyError(`ERR exactly one of ${options} can be specified for ${this.args.getText(0)}`);
  }

  private checkStore(subject: string): void {
    if (this.storeIndex > 0 && (this.withDistance || this.withScore || this.withPoint)) {
      throw new ReplyError(`ERR ${subject} is not compatible with WITHDIST, WITHHASH and WITHCOORD options`);
    }
  }

  private validateCountAndOrder(): this {
    const isLimited = Number.isFinite(this.count);
    if (this.isAny && !isLimited) throw ANY_WITHOUT_COUNT;
    if (isLimited && !this.isAny && this.order === Order.AsFound) this.order = Order.NearestFirst;
    return this;
  }
}

/** Returns true if the argument is GEORADIUS's STORE or STOREDIST, followed by a key. */
export function isStoreOption(args: Args, index: number): boolean {
  return index + 1 < args.count && (args.is(index, 'STORE') || args.is(index, 'STOREDIST'));
}
