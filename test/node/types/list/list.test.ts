/** The list commands and SORT, through a client. */
import { beforeEach, describe, expect, test } from 'vitest';
import { startServer, useServer, waitUntil } from '../../../support/index.ts';

const server = useServer({ args: ['--appendonly', 'no'] });
const send = (line: string) => server.client.send(...line.split(' '));
const callAndJoin = async (line: string) => [await server.client.call(...line.split(' '))].flat(2).join(' ');

describe.each([
  ['listpack', -2],
  ['quicklist', 2],
])('as a %s', (encoding, setting) => {
  beforeEach(async () => {
    await send(`CONFIG SET list-max-listpack-size ${setting}`);
    await send('RPUSH l a b 7 b c');
    expect(await callAndJoin('OBJECT ENCODING l')).toBe(encoding);
  });

  test.each([
    ['LPUSH l x y', '7', 'y x a b 7 b c'],
    ['RPUSHX l x', '6', 'a b 7 b c x'],
    ['LPUSHX none x', '0', 'a b 7 b c'],
    ['LPOP l', 'a', 'b 7 b c'],
    ['RPOP l 3', 'c b 7', 'a b'],
    ['LPOP l 9', 'a b 7 b c', ''],
    ['LMPOP 2 none l RIGHT COUNT 2', 'l c b', 'a b 7'],
    ['BRPOP none l 0', 'l c', 'a b 7 b'],
    ['LMOVE l l LEFT RIGHT', 'a', 'b 7 b c a'],
    ['RPOPLPUSH l other', 'c', 'a b 7 b'],
    ['LINDEX l -3', '7', 'a b 7 b c'],
    ['LRANGE l -9 1', 'a b', 'a b 7 b c'],
    ['LPOS l b RANK -1 COUNT 0', '3 1', 'a b 7 b c'],
    ['LPOS l b COUNT 0 MAXLEN 3', '1', 'a b 7 b c'],
    ['LSET l 2 seven', 'OK', 'a b seven b c'],
    ['LINSERT l AFTER b x', '6', 'a b x 7 b c'],
    ['LINSERT l BEFORE 07 x', '-1', 'a b 7 b c'],
    ['LREM l -1 b', '1', 'a b 7 c'],
    ['LTRIM l 1 -2', 'OK', 'b 7 b'],
    ['LTRIM l 3 1', 'OK', ''],
  ])('%s', async (line, reply, after) => {
    expect(await callAndJoin(line)).toBe(reply);
    expect(await callAndJoin('LRANGE l 0 -1')).toBe(after);
    expect(await callAndJoin('EXISTS l')).toBe(after === '' ? '0' : '1');
  });

  test.each([
    ['LSET l 4294967296 x', 'ERR index out of range'],
    ['LPOP l -1', 'ERR value is out of range, must be positive'],
    ['LMPOP 2 l LEFT', 'ERR syntax error'],
    ['BLPOP l -1', 'ERR timeout is negative'],
    ['LMOVE l text LEFT LEFT', 'WRONGTYPE Operation against a key holding the wrong kind of value'],
    ['SORT l STORE l', "ERR One or more scores can't be converted into double"],
  ])('%s is rejected and changes nothing', async (line, error) => {
    await send('SET text x');
    expect(await send(line)).toBe(`-${error}\r\n`);
    expect(await callAndJoin('LRANGE l 0 -1')).toBe('a b 7 b c');
  });
});

describe('SORT', () => {
  beforeEach(async () => {
    for (const line of [
      'RPUSH l 3 10 2',
      'SADD s 3 10 2',
      'ZADD z 1 3 2 10 3 2',
      'MSET w3 1 w10 -1',
      'HSET h2 f two',
    ]) {
      await send(line);
    }
  });

  test.each([
    ['SORT l', '2 3 10'],
    ['SORT_RO s ALPHA DESC', '3 2 10'],
    ['SORT z BY w*', '10 2 3'],
    ['SORT l BY w* ALPHA', '2 10 3'],
    ['SORT z BY nosort DESC LIMIT 1 5', '10 3'],
    ['SORT l LIMIT 0 2 GET # GET h*->f', '2 two 3 '],
  ])('%s', async (line, reply) => {
    expect(await callAndJoin(line)).toBe(reply);
  });

  test('stores a list, or removes the destination for an empty result', async () => {
    expect(await send('SORT s GET w* STORE s')).toBe(':3\r\n');
    expect(await send('LRANGE s 0 -1')).toBe('*3\r\n$0\r\n\r\n$1\r\n1\r\n$2\r\n-1\r\n');
    expect(await send('SORT none STORE s')).toBe(':0\r\n');
    expect(await send('EXISTS s')).toBe(':0\r\n');
  });

  test('in a cluster accepts only patterns that stay in the slot of its key', async () => {
    const client = await (await startServer({ args: ['--cluster-enabled', 'yes'] })).connect();
    const run = (line: string) => client.send(...line.split(' '));
    await run('CLUSTER ADDSLOTSRANGE 0 16383');
    await waitUntil(async () => (await run('SADD {a}s 1')) === ':1\r\n');
    expect(await run('SORT {a}s BY {a}w* BY nosort GET #')).toBe('*1\r\n$1\r\n1\r\n');
    for (const option of ['BY w*', 'BY {b}w*', 'GET *{a}']) {
      expect(await run(`SORT {a}s ${option}`)).toMatch(/^-ERR (BY|GET) option of SORT denied in Cluster mode/);
    }
    expect(await run('SORT {a}s STORE {b}s')).toMatch(/^-CROSSSLOT/);
  });
});

test('one pop can remove all blocks of a quicklist', async () => {
  await send('CONFIG SET list-max-listpack-size 2');
  await send('RPUSH blocks a b c d e');
  expect(await callAndJoin('RPOP blocks 5')).toBe('e d c b a');
  expect(await send('EXISTS blocks')).toBe(':0\r\n');
});
