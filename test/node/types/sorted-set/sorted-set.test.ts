/** The sorted set commands, through a client. */
import { beforeEach, describe, expect, test } from 'vitest';
import { captureLogEntries } from '../../../support/in-process-node.ts';
import { useServer, waitUntil } from '../../../support/index.ts';

const server = useServer({ args: ['--appendonly', 'no'] });
const send = (line: string) => server.client.send(...line.split(' '));
const callAndJoin = async (line: string) => (await server.client.call<unknown[]>(...line.split(' '))).flat(2).join(' ');

describe.each([
  ['listpack', 128],
  ['skiplist', 0],
])('as a %s', (encoding, maxEntries) => {
  beforeEach(async () => {
    await send(`CONFIG SET zset-max-listpack-entries ${maxEntries}`);
    await send('ZADD z 1 a 2.5 b 2.5 c -inf low 40 7');
    expect(await send('OBJECT ENCODING z')).toBe(`$8\r\n${encoding}\r\n`);
  });

  test('ZADD writes only where its conditions hold', async () => {
    expect(await send('ZADD z NX 9 a 9 d')).toBe(':1\r\n');
    expect(await send('ZADD z XX CH 3 a 3 e')).toBe(':1\r\n');
    expect(await send('ZADD z GT CH 2 a 10 d')).toBe(':1\r\n');
    expect(await send('ZADD z LT INCR 1 a')).toBe('$-1\r\n');
    expect(await send('ZINCRBY z -0.25 a')).toBe('$4\r\n2.75\r\n');
    expect(await callAndJoin('ZRANGE z 0 -1 WITHSCORES')).toBe('low -inf b 2.5 c 2.5 a 2.75 d 10 7 40');
    expect(await send('ZADD missing XX 1 a')).toBe(':0\r\n');
    expect(await send('EXISTS missing')).toBe(':0\r\n');
  });

  test('a bad score changes nothing', async () => {
    expect(await send('ZADD z 5 a nan b')).toBe('-ERR value is not a valid float\r\n');
    expect(await send('ZINCRBY z inf low')).toBe('-ERR resulting score is not a number (NaN)\r\n');
    expect(await send('ZMSCORE z a low none')).toBe('*3\r\n$1\r\n1\r\n$4\r\n-inf\r\n$-1\r\n');
  });

  test('ranges are selected by rank, score or name, from either end', async () => {
    expect(await callAndJoin('ZREVRANGE z 1 -2')).toBe('c b a');
    expect(await callAndJoin('ZRANGE z (1 +inf BYSCORE LIMIT 1 5')).toBe('c 7');
    expect(await callAndJoin('ZREVRANGEBYSCORE z (40 (-inf LIMIT 1 1')).toBe('b');
    expect(await callAndJoin('ZRANGEBYSCORE z -inf +inf LIMIT -1 2')).toBe('');
    expect(await send('ZCOUNT z -inf 2.5')).toBe(':4\r\n');
    expect(await send('ZREVRANK z b WITHSCORE')).toBe('*2\r\n:2\r\n$3\r\n2.5\r\n');
    await send('ZADD names 0 10 0 9 0 ab 0 a 0 b');
    expect(await callAndJoin('ZRANGEBYLEX names - (ab')).toBe('10 9 a');
    expect(await callAndJoin('ZRANGE names + [ab BYLEX REV')).toBe('b ab');
  });

  test('a range can be stored over its source, and removing the last member removes the key', async () => {
    expect(await send('ZRANGESTORE z z 0 2 REV')).toBe(':3\r\n');
    expect(await callAndJoin('ZRANGE z 0 -1')).toBe('b c 7');
    expect(await send('ZREMRANGEBYSCORE z 2 3')).toBe(':2\r\n');
    expect(await send('ZREM z 7 7 a')).toBe(':1\r\n');
    expect(await send('EXISTS z')).toBe(':0\r\n');
  });

  test('unions, intersections and differences accept plain sets too', async () => {
    await send('SADD s a 7 x');
    expect(await callAndJoin('ZUNION 3 z s none WEIGHTS 0 2 1 WITHSCORES')).toBe('b 0 c 0 low 0 7 2 a 2 x 2');
    expect(await callAndJoin('ZINTER 2 z s AGGREGATE MAX WITHSCORES')).toBe('a 1 7 40');
    expect(await send('ZINTERCARD 2 s z LIMIT 1')).toBe(':1\r\n');
    expect(await callAndJoin('ZDIFF 7 z s none none none none none')).toBe('low b c');
    expect(await send('ZDIFFSTORE s 2 s z')).toBe(':1\r\n');
    expect(await callAndJoin('ZRANGE s 0 -1 WITHSCORES')).toBe('x 1');
  });

  test('RESP3 gets pairs and doubles', async () => {
    await send('HELLO 3');
    expect(await send('ZPOPMIN z')).toBe('*2\r\n$3\r\nlow\r\n,-inf\r\n');
    expect(await send('ZPOPMAX z 2')).toBe('*2\r\n*2\r\n$1\r\n7\r\n,40\r\n*2\r\n$1\r\nc\r\n,2.5\r\n');
    expect(await send('ZMPOP 2 none z MIN')).toBe('*2\r\n$1\r\nz\r\n*1\r\n*2\r\n$1\r\na\r\n,1\r\n');
    expect(await send('ZRANDMEMBER z 3 WITHSCORES')).toBe('*1\r\n*2\r\n$1\r\nb\r\n,2.5\r\n');
  });

  test('random sampling and scans return every member', async () => {
    const sample = new Set((await callAndJoin('ZRANDMEMBER z -500')).split(' '));
    expect([...sample].sort()).toEqual(['7', 'a', 'b', 'c', 'low']);
    expect((await callAndJoin('ZSCAN z 0 MATCH [a-z] NOSCORES')).split(' ').sort()).toEqual(['0', 'a', 'b', 'c']);
    expect(await callAndJoin('ZSCAN z 0 MATCH b')).toBe('0 b 2.5');
  });
});

test.each(['0.0001', '-0.05', '12345678901.2345', '0.30000000000000004', '1e-7', '1e+100'])(
  'the score %s is printed unchanged',
  async (score) => {
    await send(`ZADD z ${score} m`);
    expect(await callAndJoin('ZMSCORE z m')).toBe(score);
  },
);

test('blocked clients are served in FIFO order', async () => {
  const replies: Promise<string>[] = [];
  for (const line of ['BZPOPMAX other z 0', 'BZMPOP 0 1 z MIN COUNT 5']) {
    replies.push((await server.connect()).send(...line.split(' ')));
    await waitUntil(async () => (await send('INFO clients')).includes(`blocked_clients:${replies.length}`));
  }
  await send('ZADD z 1 a 2 b');
  expect(await Promise.all(replies)).toEqual([
    '*3\r\n$1\r\nz\r\n$1\r\nb\r\n$1\r\n2\r\n',
    '*2\r\n$1\r\nz\r\n*1\r\n*2\r\n$1\r\na\r\n$1\r\n1\r\n',
  ]);
  expect(await send('BZPOPMIN z 0.01')).toBe('*-1\r\n');
});

test.each([
  ['BZPOPMIN none z 0', ['ZPOPMIN z']],
  ['BZMPOP 0 2 none z MAX COUNT 9', ['ZPOPMAX z 2']],
  ['ZMPOP 1 none MIN', []],
  ['ZADD z 1 a', []],
])('%s is logged as %j', async (line, entries) => {
  expect(await captureLogEntries(0, ['ZADD z 1 a 2 b'], line)).toEqual(entries);
});
