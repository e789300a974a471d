/** Geo commands, on many sets of ten locations and on one of a million. */
import type { Family } from '../family.ts';

const KEY = 'key:__rand_int__';
const formatMember = (i: number) => `mem:00000000000${i}`;
const FILL_SMALL = `GEOADD ${KEY} ${Array.from({ length: 10 }, (_, i) => `13.${i} 38.${i} ${formatMember(i)}`).join(' ')}`;
/** A placeholder is below a million, so this is a location in a square of ten degrees. */
const RANDOM_LOCATION = '__rand_int__e-5 __rand_int__e-5';
const small = { range: 100_000, setup: [FILL_SMALL] };
const large = {
  range: 1_000_000,
  // The set-up gives every placeholder the same number, so the members lie along a diagonal.
  setup: [`GEOADD map ${RANDOM_LOCATION} mem:__rand_int__`],
  requests: 200_000,
};

export const family: Family = {
  commands: [
    { name: 'GEOADD', ...small, timed: `GEOADD ${KEY} 13.__rand_int__ 38.55 ${formatMember(5)}` },
    { name: 'GEOPOS', ...small, timed: `GEOPOS ${KEY} ${formatMember(5)}` },
    { name: 'GEODIST', ...small, timed: `GEODIST ${KEY} ${formatMember(2)} ${formatMember(7)} km` },
    {
      name: 'GEOSEARCH',
      ...small,
      timed: `GEOSEARCH ${KEY} FROMLONLAT 13.5 38.5 BYRADIUS 40 km ASC WITHDIST`,
      requests: 250_000,
    },
    { name: 'GEOADD, large', ...large, timed: `GEOADD map ${RANDOM_LOCATION} mem:__rand_int__` },
    { name: 'GEODIST, large', ...large, timed: 'GEODIST map mem:__rand_int__ mem:__rand_int__' },
    {
      name: 'GEOSEARCH, large',
      ...large,
      timed: 'GEOSEARCH map FROMMEMBER mem:__rand_int__ BYRADIUS 10 m ASC WITHDIST',
    },
  ],
  memory: [],
};
