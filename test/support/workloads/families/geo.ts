/** Geo commands, on keys that only they write, so that every score is a location. */
import type { ArgGenerator } from '../arg-generator.ts';
import type { CommandArgs, Workload } from '../workload.ts';

const KEYS = ['geo:a', 'geo:b'];
const RESULT_KEY = 'geo:result';
/** Locations are clustered around these: a city, the origin, the date line and the far north. */
const CENTERS = [
  [13.4, 38.1],
  [0, 0],
  [179.5, -17],
  [-60, 81],
];

const generateKey = (random: ArgGenerator) => random.pick(KEYS);
const generateUnit = (random: ArgGenerator) =>
  random.nextBoolean(0.98) ? random.pick(['m', 'KM', 'km', 'ft', 'MI']) : 'yd';
const generateLength = (random: ArgGenerator) =>
  random.nextBoolean(0.96)
    ? String(random.nextInt(1, 999) * 10 ** random.nextInt(0, 3) + 0.5)
    : random.pick(['0', '-1', 'x', 'inf']);

function generateNearby(random: ArgGenerator, [longitude, latitude]: number[]): string[] {
  if (random.nextBoolean(0.01))
    return [random.pick(['180', '-180', '181', 'x']), random.pick(['85.05112878', '-85.05112878', '86'])];
  const spread = random.pick([0.01, 1, 4]);
  const generateOffset = () => (random.nextInt(-1e6, 1e6) / 1e6) * spread;
  return [(((longitude + generateOffset() + 540) % 360) - 180).toFixed(7), (latitude + generateOffset()).toFixed(7)];
}

const generateLocation = (random: ArgGenerator) => generateNearby(random, random.pick(CENTERS));

function generateArea(random: ArgGenerator): CommandArgs {
  if (random.nextBoolean(0.3)) {
    const center = random.pick(CENTERS);
    const vertices = random.repeat(2, 7, () => generateNearby(random, center));
    return ['BYPOLYGON', vertices.length / 2, ...vertices];
  }
  const origin = random.nextBoolean(0.5)
    ? ['FROMMEMBER', random.nextMember()]
    : ['FROMLONLAT', ...generateLocation(random)];
  const shape = random.nextBoolean(0.5)
    ? ['BYRADIUS', generateLength(random)]
    : ['BYBOX', generateLength(random), generateLength(random)];
  return [...random.optionally(0.98, ...origin), ...random.optionally(0.98, ...shape, generateUnit(random))];
}

const generateOrder = (random: ArgGenerator) => [
  ...random.optionally(0.5, random.pick(['ASC', 'desc'])),
  ...random.optionally(0.4, 'COUNT', random.nextCountArg(0, 6), ...random.optionally(0.4, 'ANY')),
];
const generateWithOptions = (random: ArgGenerator) =>
  ['WITHCOORD', 'WITHDIST', 'WITHHASH'].filter(() => random.nextBoolean(0.5));

function generateRadiusCommand(random: ArgGenerator, suffix: string): CommandArgs {
  const start = random.nextBoolean(0.5)
    ? [`GEORADIUS${suffix}`, generateKey(random), ...generateLocation(random)]
    : [`GEORADIUSBYMEMBER${suffix}`, generateKey(random), random.nextMember()];
  return [...start, generateLength(random), generateUnit(random), ...generateOrder(random)];
}

/** A stored distance may differ in its last bit, so only the members are compared. */
function withResultCheck(command: CommandArgs): CommandArgs[] {
  const scores = command.includes('STOREDIST') ? [] : ['WITHSCORES'];
  return [command, ['ZRANGE', RESULT_KEY, 0, -1, ...scores], ['DEL', RESULT_KEY]];
}

function generateGeoadd(random: ArgGenerator): CommandArgs {
  const options = ['NX', 'XX', 'CH'].filter(() => random.nextBoolean(0.15));
  return [
    'GEOADD',
    generateKey(random),
    ...options,
    ...random.repeat(1, 4, () => [...generateLocation(random), random.nextMember()]),
    ...random.optionally(0.02, 'x'),
  ];
}

export const workload: Workload = {
  steps: [
    generateGeoadd,
    generateGeoadd,
    (random) =>
      random.nextBoolean(0.1) ? ['DEL', generateKey(random)] : ['ZRANGE', generateKey(random), 0, -1, 'WITHSCORES'],
    (random) => [
      random.pick(['GEOPOS', 'GEOHASH']),
      generateKey(random),
      ...random.repeat(0, 4, () => random.nextMember()),
    ],
    (random) => [
      'GEODIST',
      generateKey(random),
      random.nextMember(),
      random.nextMember(),
      ...random.repeat(0, 2, () => generateUnit(random)),
    ],
    (random) => [
      'GEOSEARCH',
      generateKey(random),
      ...generateArea(random),
      ...generateOrder(random),
      ...generateWithOptions(random),
    ],
    (random) => [
      'GEOSEARCH',
      generateKey(random),
      ...generateArea(random),
      ...(random.nextBoolean(0.1) ? generateArea(random) : []),
      ...generateWithOptions(random),
    ],
    (random) => [...generateRadiusCommand(random, random.pick(['', '_RO'])), ...generateWithOptions(random)],
    (random) =>
      withResultCheck([
        ...generateRadiusCommand(random, random.nextBoolean(0.9) ? '' : '_RO'),
        random.pick(['STORE', 'STOREDIST']),
        RESULT_KEY,
        ...random.optionally(0.05, 'WITHDIST'),
      ]),
    (random) =>
      withResultCheck([
        'GEOSEARCHSTORE',
        RESULT_KEY,
        generateKey(random),
        ...generateArea(random),
        ...generateOrder(random),
        ...random.optionally(0.5, 'STOREDIST'),
        ...random.optionally(0.05, 'WITHHASH'),
      ]),
  ],
};
