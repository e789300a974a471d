/** Stream commands. Their options and errors are compared with Valkey's in the differential test. */
import { describe, expect, test } from 'vitest';
import { captureLogEntries } from '../../../support/in-process-node.ts';
import { readInfoNumber, type TestClient, useServer, waitUntil } from '../../../support/index.ts';

const server = useServer({ args: ['--stream-node-max-entries', '4'] });
const MAX_UINT64 = '18446744073709551615';

const call = (line: string, client: TestClient = server.client) => client.call(...line.split(' '));
const send = (line: string) => server.client.send(...line.split(' '));

async function addEntries(count: number): Promise<void> {
  for (let n = 1; n <= count; n++) await call(`XADD s ${n} n ${n}`);
}

/**
 * Sends a command on a new connection, waits until `blockedCount` clients are blocked, and returns the pending reply.
 */
async function sendAndBlock(line: string, blockedCount = 1): Promise<{ reply: Promise<unknown> }> {
  const reply = call(line, await server.connect()).catch((error: Error) => error.message);
  await waitUntil(async () => (await readInfoNumber(server.client, 'blocked_clients')) === blockedCount);
  return { reply };
}

test('ids are exact to 64 bits, and can be exhausted', async () => {
  expect(await call('XADD s 9007199254740993-* a 1')).toBe('9007199254740993-0');
  expect(await call(`XADD s 9007199254740993-${MAX_UINT64} b 2`)).toBe(`9007199254740993-${MAX_UINT64}`);
  expect(await send('XADD s 9007199254740993-* c 3')).toMatch(/^-ERR The ID specified in XADD is equal or smaller/);
  expect(await call('XADD s * c 3')).toBe('9007199254740994-0');
  await call(`XADD s ${MAX_UINT64}-${MAX_UINT64} d 4`);
  expect(await send('XADD s * e 5')).toMatch(/^-ERR The stream has exhausted the last possible ID/);
  expect(await call('XREVRANGE s + (9007199254740993-0')).toEqual([
    [`${MAX_UINT64}-${MAX_UINT64}`, ['d', '4']],
    ['9007199254740994-0', ['c', '3']],
    [`9007199254740993-${MAX_UINT64}`, ['b', '2']],
  ]);
});

test('an approximate trim removes only complete blocks, and an emptied stream is kept', async () => {
  await addEntries(14);
  expect(await call('XTRIM s MAXLEN ~ 0 LIMIT 7')).toBe(4);
  expect(await call('XTRIM s MINID ~ 12')).toBe(4);
  expect(await call('XTRIM s MINID 12')).toBe(3);
  expect(await call('XTRIM s MAXLEN 0')).toBe(3);
  expect([await call('TYPE s'), await call('XLEN s')]).toEqual(['stream', 0]);
});

test('entries added below deleted ones, after XSETID, are found', async () => {
  for (const line of ['XADD s 5 a 1', 'XADD s 9 a 2', 'XDEL s 9', 'XTRIM s MINID 6']) await call(line);
  for (const line of ['XSETID s 9 MAXDELETEDID 1', 'XSETID s 1', 'XADD s 2 a 3', 'XADD s 7 a 4']) await call(line);
  expect(await call('XRANGE s 3 8')).toEqual([['7-0', ['a', '4']]]);
  expect(await call('XDEL s 2 7')).toBe(2);
});

test('XREAD with + returns the last live entry', async () => {
  await addEntries(2);
  await call('XDEL s 2');
  expect(await send('XREAD STREAMS missing s + +')).toBe(
    '*1\r\n*2\r\n$1\r\ns\r\n*1\r\n*2\r\n$3\r\n1-0\r\n*2\r\n$1\r\nn\r\n$1\r\n1\r\n',
  );
});

test('an entry is pending from its delivery until it is acknowledged, through claims', async () => {
  await addEntries(3);
  await call('XGROUP CREATE s g 0');
  await call('XREADGROUP GROUP g bob COUNT 2 STREAMS s >');
  expect(await call('XINFO GROUPS s')).toEqual([
    ['name', 'g', 'consumers', 1, 'pending', 2, 'last-delivered-id', '2-0', 'entries-read', 2, 'lag', 1],
  ]);
  expect(await call('XCLAIM s g ann 3600000 2')).toEqual([]);
  expect(await call('XCLAIM s g ann 0 2')).toEqual([['2-0', ['n', '2']]]);
  expect(await call('XPENDING s g')).toEqual([
    2,
    '1-0',
    '2-0',
    [
      ['ann', '1'],
      ['bob', '1'],
    ],
  ]);
  await call('XDEL s 1');
  expect(await call('XREADGROUP GROUP g bob STREAMS s 0')).toEqual([['s', [['1-0', null]]]]);
  expect(await call('XAUTOCLAIM s g bob 0 - JUSTID')).toEqual(['0-0', ['2-0'], ['1-0']]);
  expect(await send('XACK s g 2 x')).toMatch(/^-ERR Invalid stream ID/);
  expect(await call('XACK s g 1 2 2 3')).toBe(1);
});

describe('blocking', () => {
  test('every XREAD receives the entries added after its $', async () => {
    await addEntries(1);
    const first = await sendAndBlock('XREAD BLOCK 0 STREAMS other s $ $');
    const second = await sendAndBlock('XREAD BLOCK 0 STREAMS s $', 2);
    await call('XADD s 2 n 2');
    for (const { reply } of [first, second]) expect(await reply).toEqual([['s', [['2-0', ['n', '2']]]]]);
  });

  test('the consumer that blocked first gets an entry, and the others get an error when the group is destroyed', async () => {
    await call('XGROUP CREATE s g $ MKSTREAM');
    const first = await sendAndBlock('XREADGROUP GROUP g ann BLOCK 0 STREAMS s >');
    const second = await sendAndBlock('XREADGROUP GROUP g bob BLOCK 0 STREAMS s >', 2);
    await addEntries(1);
    await call('XGROUP DESTROY s g');
    expect(await first.reply).toEqual([['s', [['1-0', ['n', '1']]]]]);
    expect(await second.reply).toMatch(/^NOGROUP No such key 's' or consumer group 'g'/);
  });

  test('a blocked read times out', async () => {
    expect(await send('XREAD BLOCK 1 STREAMS s $')).toBe('*-1\r\n');
  });
});

describe('the log', () => {
  const setup = ['XADD s 1 a 1', 'XADD s 2 a 2', 'XGROUP CREATE s g 0', 'XREADGROUP GROUP g c COUNT 1 STREAMS s >'];
  const formatClaim = (consumer: string, id: string, count: number, lastId = id) =>
    `XCLAIM s g ${consumer} 0 ${id} TIME 5000 RETRYCOUNT ${count} FORCE JUSTID LASTID ${lastId}`;
  const moved = 'XGROUP SETID s g 2-0 ENTRIESREAD 2';

  test.each([
    ['XADD s 3 a 3', ['XADD s 3 a 3']],
    ['XADD s MAXLEN 1 * a 3', ['XADD s MAXLEN = 1 5000-0 a 3']],
    ['XADD s MAXLEN ~ 1 2-* a 3', ['XADD s 2-1 a 3']],
    ['XTRIM s MINID ~ 9 LIMIT 50', ['XTRIM s MAXLEN = 0']],
    ['XREADGROUP GROUP g d STREAMS s >', ['MULTI', formatClaim('d', '2-0', 1), moved, 'EXEC']],
    ['XREADGROUP GROUP g d NOACK STREAMS s >', ['MULTI', 'XGROUP CREATECONSUMER s g d', moved, 'EXEC']],
    ['XREADGROUP GROUP g c STREAMS s 0', [formatClaim('c', '1-0', 2)]],
    ['XREADGROUP GROUP g c STREAMS s 1', []],
    ['XAUTOCLAIM s g d 0 -', [formatClaim('d', '1-0', 2)]],
    ['XCLAIM s g d 10 1', ['XGROUP CREATECONSUMER s g d']],
    ['XACK s g 1', ['XACK s g 1']],
    ['XACK s g 2', []],
  ])('%s is logged as %j', async (line, logged) => {
    expect(await captureLogEntries(5000, setup, line)).toEqual(logged);
  });
});
