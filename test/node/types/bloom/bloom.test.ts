/** The Bloom filter commands, through a client. */
import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { useServer } from '../../../support/index.ts';

const server = useServer();
const send = (line: string) => server.client.send(...line.split(' '));

/** Items of every length from 1 to 24 bytes. */
function generateItems(count: number): string[] {
  return Array.from({ length: count }, (_, i) => 'abcdefghijklmnopqrst'.slice(0, i % 20) + i);
}

async function dump(key: string): Promise<[number, Buffer][]> {
  const chunks: [number, Buffer][] = [];
  for (let cursor = 0; ;) {
    const [, next, bytes] =
      /^\*2\r\n:(\d+)\r\n\$\d+\r\n(.*)\r\n$/s.exec(await send(`BF.SCANDUMP ${key} ${cursor}`)) ?? [];
    cursor = Number(next);
    if (cursor === 0) return chunks;
    chunks.push([cursor, Buffer.from(bytes, 'latin1')]);
  }
}

async function dumpAsHex(key: string): Promise<string[]> {
  return (await dump(key)).map(([, chunk]) => chunk.toString('hex'));
}

describe('adding and testing items', () => {
  test('creates a filter with the defaults, and contains the added items', async () => {
    expect(await send('BF.ADD f a')).toBe(':1\r\n');
    expect(await send('BF.MADD f a b')).toBe('*2\r\n:0\r\n:1\r\n');
    expect(await send('BF.MEXISTS f b c')).toBe('*2\r\n:1\r\n:0\r\n');
    expect(await send('BF.CARD f')).toBe(':2\r\n');
    expect(await send('TYPE f')).toBe('+MBbloom--\r\n');
    expect(await send('BF.INFO f')).toBe(
      '*10\r\n+Capacity\r\n:100\r\n+Size\r\n:200\r\n+Number of filters\r\n:1\r\n' +
        '+Number of items inserted\r\n:2\r\n+Expansion rate\r\n:2\r\n',
    );
  });

  test('replies with booleans and maps in RESP3', async () => {
    await send('HELLO 3');
    expect(await send('BF.INSERT f CAPACITY 7 ITEMS a a')).toBe('*2\r\n#t\r\n#f\r\n');
    expect(await send('BF.EXISTS missing a')).toBe('#f\r\n');
    expect(await send('BF.INFO f capacity')).toBe('%1\r\n+Capacity\r\n:7\r\n');
    await send('HELLO 2');
  });

  test('stops at the first item that exceeds the capacity of a non-scaling filter', async () => {
    await send('BF.RESERVE f 0.001 2 NONSCALING');
    expect(await send('BF.MADD f a b c d')).toBe('*3\r\n:1\r\n:1\r\n-ERR non scaling filter is full\r\n');
    expect(await send('BF.INFO f EXPANSION')).toBe('*1\r\n$-1\r\n');
  });

  test('keeps its items when the next filter would be too large', async () => {
    await send('BF.RESERVE f 0.000001 20000 EXPANSION 32768');
    await server.client.send('BF.MADD', 'f', ...generateItems(20_000));
    expect(await send('BF.ADD f more')).toBe('-ERR problem inserting into filter\r\n');
    expect(await send('BF.CARD f')).toBe(':20000\r\n');
  });

  test.each([
    ['BF.RESERVE f x 10', 'ERR bad error rate'],
    ['BF.RESERVE f 1 10', 'ERR error rate must be in the range (0.000000, 1.000000)'],
    ['BF.RESERVE f 0.1 0', 'ERR capacity must be in the range [1, 1073741824]'],
    ['BF.RESERVE f 0.1 10 EXPANSION', 'ERR no expansion'],
    ['BF.RESERVE f 0.1 10 EXPANSION -1', 'ERR expansion must be in the range [0, 32768]'],
    ['BF.RESERVE f 0.1 10 NONSCALING EXPANSION 2', 'Nonscaling filters cannot expand'],
    ['BF.RESERVE f 1e-300 1073741824', 'ERR Insufficient memory to create filter'],
    ['BF.RESERVE f 5e-324 1', 'ERR Insufficient memory to create filter'],
    ['BF.INSERT f NOCREATE ITEMS a', 'ERR not found'],
    ['BF.INSERT f ERROR 2 ITEMS a', 'Bad error rate'],
    ['BF.INSERT f CAPACITY 5 ITEMS', "ERR wrong number of arguments for 'bf.insert' command"],
    ['BF.LOADCHUNK f 1 short', 'ERR received bad data'],
    ['BF.INFO f', 'ERR not found'],
  ])('rejects %s and creates nothing', async (line, error) => {
    expect(await send(line)).toBe(`-${error}\r\n`);
    expect(await send('EXISTS f')).toBe(':0\r\n');
  });
});

describe('chunks', () => {
  // The expected bytes are the output of RedisBloom's C code for the same items.
  test('equal those of RedisBloom', async () => {
    await server.client.send('BF.INSERT', 'small', 'CAPACITY', 4, 'ITEMS', ...generateItems(10));
    expect(await dumpAsHex('small')).toEqual([
      '0a00000000000000020000000500000002000000' +
        '0800000000000000400000000000000004000000000000007b14ae47e17a743fe9862fb2350e264008000000040000000000000000' +
        '1000000000000000800000000000000006000000000000007b14ae47e17a643f4af7d49edef0284009000000080000000000000000',
      '30202230bbaa2064',
      '26a1202833623831a4d29223a21b0322',
    ]);
    await server.client.send(
      'BF.INSERT',
      'large',
      'CAPACITY',
      1000,
      'ERROR',
      '0.001',
      'ITEMS',
      ...generateItems(20_000),
    );
    const lines = `${(await dumpAsHex('large')).join('\n')}\n`;
    expect(createHash('sha256').update(lines).digest('hex')).toBe(
      'ac8484a3ddb20cc92480d4c1c9534f05f13c7a7100821a53b56adea0ddfe40fd',
    );
  });

  test('rebuild the filter, as COPY does', async () => {
    await server.client.send('BF.MADD', 'f', ...generateItems(1000));
    const chunks = await dump('f');
    for (const chunk of chunks) expect(await server.client.send('BF.LOADCHUNK', 'loaded', ...chunk)).toBe('+OK\r\n');
    await send('COPY f copied');
    await send('DEL f');
    expect(await dump('loaded')).toEqual(chunks);
    expect(await dump('copied')).toEqual(chunks);
  });

  test('are rejected outside the bitmaps', async () => {
    await send('BF.RESERVE f 0.01 4');
    expect(await send('BF.LOADCHUNK f 11 ab')).toBe('-ERR invalid offset - no link found\r\n');
    expect(await send('BF.LOADCHUNK f 10 ab')).toBe('-ERR invalid chunk - Too big for current filter\r\n');
  });

  test('create a working filter or none, whichever byte of the header is corrupt', async () => {
    await send('BF.MADD f a b');
    const [[, header]] = await dump('f');
    for (let offset = 0; offset < header.length; offset++) {
      const corrupt = Buffer.from(header);
      corrupt[offset] ^= 0xc1;
      const loaded = await server.client.send('BF.LOADCHUNK', `f${offset}`, 1, corrupt);
      if (loaded === '+OK\r\n') expect(await send(`BF.MADD f${offset} x x`)).toBe('*2\r\n:1\r\n:0\r\n');
      else expect(loaded).toBe('-ERR received bad data\r\n');
    }
  });
});
