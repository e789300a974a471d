/** The methods for geospatial indexes. */

import {
  appendKeywords,
  createOptionsEncoder,
  defineCommand,
  definePositional,
  defineWithKeyAndValues,
  encodeFlag,
  encodeNumber,
  IF_EXISTS,
  type InferOptions,
  type Key,
  type OneOrMore,
  toArray,
  type Value,
} from './define.ts';
import * as readers from './replies.ts';

type Unit = 'm' | 'km' | 'ft' | 'mi';
export interface Position {
  longitude: number;
  latitude: number;
}
type Center = Position | { member: Value };
export type GeoArea =
  | { from: Center; radius: number; unit: Unit }
  | { from: Center; width: number; height: number; unit: Unit }
  | { polygon: readonly Position[] };

const SEARCH = { asc: encodeFlag, desc: encodeFlag, count: encodeNumber, any: encodeFlag };
const encodeAddOptions = createOptionsEncoder({ ...IF_EXISTS, ch: encodeFlag });
const encodeFindOptions = createOptionsEncoder(SEARCH);
const encodeStoreOptions = createOptionsEncoder({ ...SEARCH, storeDist: encodeFlag });
const position = readers.tuple({ longitude: readers.double, latitude: readers.double });
const encodePosition = ({ longitude, latitude }: Position) => [longitude, latitude];

function encodeArea(area: GeoArea): Value[] {
  if ('polygon' in area) return ['BYPOLYGON', area.polygon.length, ...area.polygon.flatMap(encodePosition)];
  const from = 'member' in area.from ? ['FROMMEMBER', area.from.member] : ['FROMLONLAT', ...encodePosition(area.from)];
  const shape = 'radius' in area ? ['BYRADIUS', area.radius] : ['BYBOX', area.width, area.height];
  return [...from, ...shape, area.unit];
}

const defineRadiusSearch = <C>(name: string, encodeCenter: (center: C) => Value[]) =>
  defineCommand(
    (key: Key, center: C, radius: number, unit: Unit, options?: InferOptions<typeof encodeFindOptions>) => [
      name,
      key,
      ...encodeCenter(center),
      radius,
      unit,
      ...encodeFindOptions(options),
    ],
    readers.texts,
  );
const geosearch = defineCommand(
  (key: Key, area: GeoArea, options?: InferOptions<typeof encodeFindOptions>) => [
    'GEOSEARCH',
    key,
    ...encodeArea(area),
    ...encodeFindOptions(options),
  ],
  readers.texts,
);

export const geo = {
  geoadd: defineCommand(
    (key: Key, members: OneOrMore<Position & { member: Value }>, options?: InferOptions<typeof encodeAddOptions>) => [
      'GEOADD',
      key,
      ...encodeAddOptions(options),
      ...toArray(members).flatMap((entry) => [...encodePosition(entry), entry.member]),
    ],
    readers.count,
  ),
  geodist: definePositional<[key: Key, a: Value, b: Value, unit?: Unit]>()('GEODIST', readers.nullable(readers.double)),
  geohash: defineWithKeyAndValues('GEOHASH', readers.list(readers.nullable(readers.string))),
  geopos: defineWithKeyAndValues('GEOPOS', readers.list(readers.nullable(position))),
  georadius: defineRadiusSearch('GEORADIUS', encodePosition),
  georadiusRo: defineRadiusSearch('GEORADIUS_RO', encodePosition),
  georadiusbymember: defineRadiusSearch('GEORADIUSBYMEMBER', (member: Value) => [member]),
  georadiusbymemberRo: defineRadiusSearch('GEORADIUSBYMEMBER_RO', (member: Value) => [member]),
  geosearch,
  geosearchWithDetails: appendKeywords(
    geosearch,
    'WITHDIST WITHHASH WITHCOORD',
    readers.list(readers.tuple({ member: readers.text, distance: readers.double, hash: readers.count, position })),
  ),
  geosearchstore: defineCommand(
    (destination: Key, source: Key, area: GeoArea, options?: InferOptions<typeof encodeStoreOptions>) => [
      'GEOSEARCHSTORE',
      destination,
      source,
      ...encodeArea(area),
      ...encodeStoreOptions(options),
    ],
    readers.count,
  ),
};
