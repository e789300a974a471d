/** The HyperLogLog commands, through a client. */
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { openNode } from '../../../support/in-process-node.ts';
import { useServer } from '../../../support/index.ts';

const CORRUPT = '-INVALIDOBJ Corrupted HLL object detected\r\n';
const STALE_SPARSE_HEADER = 'HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80';

const server = useServer({ args: ['--appendonly', 'no'] });
const send = (line: string) => server.client.send(...line.split(' '));

test('writes the bytes that Valkey writes', async () => {
  expect(await send('PFADD h a')).toBe(':1\r\n');
  expect(await send('PFADD h a')).toBe(':0\r\n');
  expect(await send('GET h')).toBe(`$21\r\n${STALE_SPARSE_HEADER}\x71\xa6\x84\x4e\x57\r\n`);
  expect(await send('PFDEBUG DECODE h')).toBe('$20\r\nZ:12711 v:2,1 Z:3672\r\n');
});

test('a union has the same count from sparse and dense values', async () => {
  await send('PFADD x a b c');
  await send('PFADD y c d');
  expect(await send('PFMERGE sparse x y')).toBe('+OK\r\n');
  expect(await send('PFDEBUG TODENSE y')).toBe(':1\r\n');
  await send('PFMERGE dense x y');
  expect(await send('PFDEBUG ENCODING sparse')).toBe('+sparse\r\n');
  expect(await send('STRLEN dense')).toBe(':12304\r\n');
  for (const keys of ['sparse', 'dense', 'x y missing']) expect(await send(`PFCOUNT ${keys}`)).toBe(':4\r\n');
  expect(await send('PFSELFTEST')).toBe('+OK\r\n');
});

test('converts to dense at hll-sparse-max-bytes', async () => {
  await send('CONFIG SET hll-sparse-max-bytes 21');
  await send('PFADD h a');
  expect(await send('PFDEBUG ENCODING h')).toBe('+sparse\r\n');
  await send('PFADD h b');
  expect(await send('PFDEBUG ENCODING h')).toBe('+dense\r\n');
  await send('CONFIG SET hll-sparse-max-bytes 3000');
});

test('a primary caches and propagates a count, and a replica does not', async () => {
  const node = await openNode([], { nowMs: 0 });
  node.run('PFADD h a b');
  node.keyspace.expiryInhibitors.add(node);
  expect(node.run('PFCOUNT h')).toEqual({ reply: ':2\r\n', logged: [] });
  node.keyspace.expiryInhibitors.clear();
  expect(node.run('PFCOUNT h')).toEqual({ reply: ':2\r\n', logged: ['PFCOUNT h'] });
  expect(node.run('PFCOUNT h')).toEqual({ reply: ':2\r\n', logged: [] });
});

test('rejects a string that is not a HyperLogLog', async () => {
  await send('SET h HYLL');
  expect(await send('PFADD h a')).toBe('-WRONGTYPE Key is not a valid HyperLogLog string value.\r\n');
});

test('replies to arbitrary runs with a count or an error, and an error changes nothing', async () => {
  const { client } = server;
  const lines = ['PFADD h a', 'PFADD h b c d', 'PFCOUNT h', 'PFCOUNT h h', 'PFMERGE h', 'PFDEBUG TODENSE h'];
  for (const runs of await fc.sample(fc.uint8Array({ maxLength: 12 }), { seed: 1, numRuns: 100 })) {
    const value = STALE_SPARSE_HEADER + Buffer.from(runs).toString('latin1');
    for (const line of lines) {
      await client.send('SET', 'h', value);
      const reply = await send(line);
      if (reply === CORRUPT) expect(await send('GET h')).toBe(`$${value.length}\r\n${value}\r\n`);
      else expect(reply).toMatch(/^(:\d+|\+OK)\r\n$/);
    }
  }
  await client.send('SET', 'h', `${STALE_SPARSE_HEADER}\x7f\xff\x80`);
  expect(await send('PFCOUNT h')).toBe(CORRUPT);
});

test('handles dense registers that no hash can produce', async () => {
  await server.client.send('SET', 'h', 'HYLL\0'.padEnd(12_304, '\xff'));
  expect(await send('PFCOUNT h')).toBe(':-9223372036854775808\r\n');
});
