/** Behaviour that Valkey corrected after 9.1.0, so that the differential tests against that release cannot cover it. */
import { expect, test } from 'vitest';
import { useServer } from '../../support/index.ts';

const server = useServer();

async function runScript(script: string): Promise<void> {
  for (const line of script.split(/[;\n]/)) await server.client.call(...line.trim().split(' '));
}

test('HGETEX needs write permission on its key', async () => {
  await runScript('HSET h a 1; ACL SETUSER reader on nopass %R~* +@all; AUTH reader any');
  expect(await server.client.send('HGETEX', 'h', 'PXAT', 1, 'FIELDS', 1, 'a')).toMatch(/^-NOPERM /);
  expect(await server.client.call('HGET', 'h', 'a')).toBe('1');
});

test('ACL LIST omits alldbs, and ACL GETUSER shows it', async () => {
  await runScript('ACL SETUSER plain reset');
  expect((await server.client.call<string[]>('ACL', 'LIST')).join()).not.toContain('alldbs');
  expect(await server.client.call('ACL', 'GETUSER', 'plain')).toContain('alldbs');
});

test.each(['HGETDEL', 'HPERSIST', 'HTTL', 'HPTTL', 'HEXPIRETIME', 'HPEXPIRETIME'])(
  '%s requires the keyword FIELDS',
  async (name) => {
    await runScript('HSET h a 1');
    expect(await server.client.send(name, 'h', 'other', 1, 'a')).toBe('-ERR syntax error\r\n');
  },
);

test("a group's lag excludes the unread entries that were trimmed", async () => {
  await runScript(`XADD s 1 f v; XADD s 2 f v; XADD s 3 f v; XADD s 4 f v; XGROUP CREATE s g 0
    XREADGROUP GROUP g c COUNT 1 STREAMS s >; XTRIM s MAXLEN 1`);
  expect((await server.client.call<unknown[][]>('XINFO', 'GROUPS', 's'))[0].slice(-2)).toEqual(['lag', 1]);
});

test.each([
  ['XACK s g 1', true],
  ['XREADGROUP GROUP g c STREAMS s >', true],
  ['XCLAIM s g other 0 1', true],
  ['XAUTOCLAIM s g other 0 0', true],
  ['XGROUP CREATE s h 0', true],
  ['XGROUP SETID s g 0', true],
  ['XGROUP DELCONSUMER s g c', true],
  ['XSETID s 9', true],
  ['XACK s g 2', false],
])('%s aborts a transaction that watches the stream: %s', async (write, aborts) => {
  await runScript(`XADD s 1 f v; XADD s 2 f v; XGROUP CREATE s g 0; XREADGROUP GROUP g c COUNT 1 STREAMS s >
    WATCH s; ${write}; MULTI`);
  expect(await server.client.send('EXEC')).toBe(aborts ? '*-1\r\n' : '*0\r\n');
});

test('XACK invalidates a tracked stream', async () => {
  await runScript('XADD s 1 f v; XGROUP CREATE s g 0; XREADGROUP GROUP g c STREAMS s >');
  const tracker = await server.connect();
  for (const args of [
    ['HELLO', 3],
    ['CLIENT', 'TRACKING', 'ON'],
    ['XPENDING', 's', 'g'],
  ])
    await tracker.send(...args);
  await runScript('XACK s g 1');
  expect(await tracker.send('PING')).toBe('>2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\ns\r\n');
});

test.each([
  ['finite infinite WEIGHTS 1 0', '5'],
  ['infinite finite WEIGHTS 0 1', '5'],
  ['finite infinite WEIGHTS 1 0 AGGREGATE MIN', '0'],
])('ZINTER 2 %s counts 0 times infinity as 0', async (operands, score) => {
  await runScript('ZADD finite 5 m; ZADD infinite inf m');
  expect(await server.client.call('ZINTER', 2, ...operands.split(' '), 'WITHSCORES')).toEqual(['m', score]);
});

test.each(['(', ''])('%j is not a score bound', async (bound) => {
  expect(await server.client.send('ZCOUNT', 'z', bound, 1)).toBe('-ERR min or max is not a float\r\n');
});

test.each([
  ['0x10', '16'],
  ['-0X1.8p1', '-3'],
  ['0x.4', '0.25'],
  ['0x1p-1074', '5e-324'],
  ['0x20000000000001', '9007199254740992'],
  ['0x20000000000001.00000001', '9007199254740994'],
])('the hexadecimal score %s is %s', async (text, score) => {
  await server.client.call('ZADD', 'z', text, 'm');
  expect(await server.client.call('ZRANGE', 'z', text, ` ${text}`, 'BYSCORE', 'WITHSCORES')).toEqual(['m', score]);
});

test.each(['0x', '0x.', '0x1p', '0xg', '0x1p1024', '0x1p-1080', ' 0x1'])('%j is not a score', async (text) => {
  expect(await server.client.send('ZADD', 'z', text, 'm')).toBe('-ERR value is not a valid float\r\n');
});

test('a hexadecimal bound may overflow', async () => {
  await runScript('ZADD z 1 a inf b');
  expect(await server.client.call('ZCOUNT', 'z', '0x1p-2000', '0x1p2000')).toBe(2);
});

test.each([128, 0])('lexical ranges over mixed scores do not depend on zset-max-listpack-entries %i', async (limit) => {
  await runScript(`CONFIG SET zset-max-listpack-entries ${limit}; ZADD z 0 b 1 c 2 a 3 e 4 d`);
  const { client } = server;
  expect(await client.call('ZRANGEBYLEX', 'z', '[c', '[d')).toEqual(['c', 'a']);
  expect(await client.call('ZRANGEBYLEX', 'z', '[c', '[d', 'LIMIT', 3, 1)).toEqual(['d']);
  expect(await client.call('ZREVRANGEBYLEX', 'z', '[d', '[b')).toEqual(['d', 'e']);
  expect(await client.call('ZLEXCOUNT', 'z', '-', '[a')).toBe(0);
  expect(await client.call('ZREMRANGEBYLEX', 'z', '[c', '[d')).toBe(2);
});

test.each(['WAIT -1 1', 'WAIT 4294967296 1', 'WAITAOF 0 4294967296 1'])('%s is out of range', async (line) => {
  expect(await server.client.send(...line.split(' '))).toBe(
    '-ERR value is out of range, value must between 0 and 2147483647\r\n',
  );
});

test("the command log's size thresholds accept units", async () => {
  await runScript('CONFIG SET commandlog-request-larger-than 10mb commandlog-reply-larger-than -1');
  expect((await server.client.call<string[]>('CONFIG', 'GET', 'commandlog-request-larger-than'))[1]).toBe('10485760');
});
