/** The geo commands, through a client. Expected numbers are Valkey's replies. */
import * as fc from 'fast-check';
import { beforeEach, expect, test } from 'vitest';
import { RespWriter } from '../../../../node/protocol/resp-writer.ts';
import { replyPoint } from '../../../../node/types/geo/commands/coordinates.ts';
import { Point } from '../../../../node/types/geo/geohash.ts';
import { captureLogEntries } from '../../../support/in-process-node.ts';
import { useServer } from '../../../support/index.ts';

const ADD = 'GEOADD g 2.3522 48.8566 paris 4.8357 45.764 lyon 5.3698 43.2965 marseille -70.6693 -33.4489 santiago';

const server = useServer({ args: ['--appendonly', 'no'] });
const send = (line: string) => server.client.send(...line.split(' '));
const callAndJoin = async (line: string) => (await server.client.call<unknown[]>(...line.split(' '))).flat(2).join(' ');

beforeEach(async () => void (await send(ADD)));

test.each([
  ['GEOPOS g paris santiago', '2.35219806432723999 48.8565995303492997 -70.66930085420608521 -33.44889901208546945'],
  ['GEOHASH g paris santiago', 'u09tvw0f640 66j9xyu4jc0'],
  [
    'GEORADIUS g 5 45 500 km WITHDIST WITHHASH DESC',
    'paris 473.6886 3663832779122514 marseille 191.7581 3659975242549662 lyon 85.9407 3660994510737403',
  ],
  ['GEORADIUSBYMEMBER_RO g paris 500 mi COUNT 2', 'paris lyon'],
  ['GEOSEARCH g FROMMEMBER lyon BYBOX 100 800 km ASC WITHDIST', 'lyon 0.0000 marseille 277.6969'],
  ['GEOSEARCH g BYPOLYGON 3 0 50 8 47 3 44 ASC WITHDIST', 'lyon 166156.1310 paris 225797.5761'],
])('%s', async (line, expected) => {
  expect(await callAndJoin(line)).toBe(expected);
});

test('returns distances in the requested unit', async () => {
  expect(await send('GEODIST g paris santiago km')).toBe('$10\r\n11652.1048\r\n');
  expect(await send('GEODIST g paris paris')).toBe('$6\r\n0.0000\r\n');
  expect(await send('GEODIST g paris nowhere')).toBe('$-1\r\n');
});

test('a location out of range adds nothing', async () => {
  expect(await send('GEOADD g 0 0 ok 0 86 pole')).toBe('-ERR invalid longitude,latitude pair 0.000000,86.000000\r\n');
  expect(await send('ZCARD g')).toBe(':4\r\n');
});

test('a search among many locations crosses the date line', async () => {
  const locations = Array.from({ length: 400 }, (_, i) => [((i / 100 + 358) % 360) - 180, 0, `p${i}`]);
  await server.client.send('GEOADD', 'line', ...locations.flat());
  expect(await callAndJoin('GEOSEARCH line FROMLONLAT 179.998 0 BYRADIUS 2 km ASC')).toBe('p200 p199 p201');
});

test('an empty result deletes the destination', async () => {
  expect(await send('GEOSEARCHSTORE near g FROMMEMBER lyon BYRADIUS 300 km STOREDIST')).toBe(':2\r\n');
  expect(await callAndJoin('ZRANGE near 0 -1')).toBe('lyon marseille');
  expect(await send('GEORADIUS g 0 0 1 m STORE near')).toBe(':0\r\n');
  expect(await send('EXISTS near')).toBe(':0\r\n');
});

test('coordinates are printed with their exact 17 decimals', async () => {
  const formatExact = (degrees: number) => degrees.toFixed(17).replace(/\.?0+$/, '');
  await fc.assert(
    fc.property(fc.integer({ min: 0, max: 2 ** 52 - 1 }), (score) => {
      const point = new Point().decode(score);
      const reply = new RespWriter();
      reply.resp3 = true;
      replyPoint(reply, point);
      expect(reply.buf.getText(0, reply.size)).toBe(
        `*2\r\n,${formatExact(point.longitude)}\r\n,${formatExact(point.latitude)}\r\n`,
      );
    }),
    { seed: 1, numRuns: 5000, unbiased: true },
  );
});

test.each([
  ['GEOADD h NX 2.3522 48.8566 paris', ['ZADD h NX 3663832779122514 paris']],
  ['GEOSEARCHSTORE g g FROMMEMBER paris BYRADIUS 1 km', ['MULTI', 'DEL g', 'ZADD g 3663832779122514 paris', 'EXEC']],
  ['GEORADIUS g 0 0 1 m STORE none', []],
])('%s is logged as its result', async (line, entries) => {
  expect(await captureLogEntries(0, [ADD], line)).toEqual(entries);
});
