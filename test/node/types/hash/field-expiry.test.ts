/** Expiry of hash fields. */
import { describe, expect, test } from 'vitest';
import { Expirer } from '../../../../node/keyspace/expirer.ts';
import type { ExpiryMode } from '../../../../node/keyspace/keyspace.ts';
import { type InProcessNode, openNode } from '../../../support/in-process-node.ts';
import { useServer, waitUntil } from '../../../support/index.ts';
import { readInfoNumber } from '../../../support/info.ts';

describe('with a frozen clock', () => {
  async function createNodeAfterExpiry(mode: ExpiryMode, setup = ['HSET h live 1']): Promise<InProcessNode> {
    const node = await openNode([], { nowMs: 1000 });
    for (const line of [...setup, 'HSETEX h PX 5 FIELDS 2 a 7 b 8']) node.run(line);
    node.keyspace.unit.nowMs = 1006;
    node.keyspace.isLoading = mode === 'keep';
    if (mode === 'hide') node.keyspace.expiryInhibitors.add(node);
    return node;
  }

  test.each([
    ['HGET h a', '$-1\r\n'],
    ['HEXISTS h a', ':0\r\n'],
    ['HSTRLEN h a', ':0\r\n'],
    ['HLEN h', ':1\r\n'],
    ['HTTL h FIELDS 1 a', '*1\r\n:-2\r\n'],
    ['HGETALL h', '*2\r\n$4\r\nlive\r\n$1\r\n1\r\n'],
    ['HSCAN h 0 NOVALUES', '*2\r\n$1\r\n0\r\n*1\r\n$4\r\nlive\r\n'],
    ['HRANDFIELD h', '$4\r\nlive\r\n'],
    ['HRANDFIELD h 3', '*1\r\n$4\r\nlive\r\n'],
    ['HRANDFIELD h -2', '*2\r\n$4\r\nlive\r\n$4\r\nlive\r\n'],
  ])('%s hides an expired field, and logs nothing', async (line, reply) => {
    for (const mode of ['remove', 'hide'] as const)
      expect((await createNodeAfterExpiry(mode)).run(line)).toEqual({ reply, logged: [] });
  });

  test('HRANDFIELD returns nothing when all fields are expired', async () => {
    const node = await createNodeAfterExpiry('hide', []);
    expect([node.run('HRANDFIELD h').reply, node.run('HRANDFIELD h -5').reply]).toEqual(['$-1\r\n', '*0\r\n']);
  });

  test('a write first removes and propagates the expired fields that it names', async () => {
    const node = await createNodeAfterExpiry('remove', []);
    expect(node.run('HPERSIST h FIELDS 1 b')).toEqual({ reply: '*1\r\n:-2\r\n', logged: ['HDEL h b'] });
    expect(node.run('HINCRBY h a 1')).toEqual({
      reply: ':1\r\n',
      logged: ['MULTI', 'HDEL h a', 'HINCRBY h a 1', 'EXEC'],
    });
    expect(node.keyspace.stats.expiredFields).toBe(2);
  });

  test('a replay keeps expired fields, since its log has their deletions', async () => {
    const node = await createNodeAfterExpiry('keep');
    expect(node.run('HINCRBY h a 1').reply).toBe(':8\r\n');
    expect(node.run('HPEXPIREAT h 1 FIELDS 1 live').reply).toBe('*1\r\n:1\r\n');
    expect(node.run('HLEN h').reply).toBe(':3\r\n');
  });

  test('active expiry removes and propagates fields only while expiry is not inhibited', async () => {
    const node = await createNodeAfterExpiry('hide');
    const expirer = new Expirer(node.keyspace);
    const start = node.keyspace.log.head;
    expirer.tick();
    await new Promise(setImmediate);
    expect(node.readLogSince(start)).toEqual([]);
    node.keyspace.isLoading = false;
    node.keyspace.expiryInhibitors.clear();
    expirer.tick();
    await new Promise(setImmediate);
    expect(node.readLogSince(start)).toEqual(['HDEL h a b']);
  });
});

describe('on a server', () => {
  const server = useServer({ args: ['--appendonly', 'no'] });
  const call = (line: string) => server.client.call(...line.split(' '));
  const pipeline = (lines: string[]) => Promise.all(lines.map(call));
  const waitForExpiredFields = (count: number) =>
    waitUntil(async () => (await readInfoNumber(server.client, 'expired_fields')) === count);

  test('active expiry removes a few fields or many at once, and deletes the key with its last field', async () => {
    await call('CONFIG RESETSTAT');
    const pairs = Array.from({ length: 5000 }, (_, i) => `f${i} v`).join(' ');
    await pipeline([
      `HSETEX few EX 1000 FIELDS 5000 ${pairs}`,
      ...['MULTI', 'HSETEX postponed PX 500 FIELDS 1 f v', 'HEXPIRE postponed 1000 FIELDS 1 f', 'EXEC'],
      'HPEXPIRE few 600 FIELDS 2 f17 f4000',
      `HSETEX all PX 1 FIELDS 5000 ${pairs}`,
    ]);
    await waitForExpiredFields(5002);
    expect(await pipeline(['HLEN few', 'HLEN postponed', 'EXISTS all'])).toEqual([4998, 1, 0]);
  });

  test('a small hash keeps its expiry times when it is converted to a table', async () => {
    await call('CONFIG RESETSTAT');
    await pipeline([
      'MULTI',
      ...['wide', 'many'].flatMap((key) => [
        `HSETEX ${key} PX 1 FIELDS 1 soon v`,
        `HSETEX ${key} EX 1000 FIELDS 1 late v`,
      ]),
      `HSET wide long ${'x'.repeat(100)}`,
      `HSET many ${Array.from({ length: 100 }, (_, i) => `f${i} v`).join(' ')}`,
      'EXEC',
    ]);
    await waitForExpiredFields(2);
    const replies = await pipeline(['HLEN wide', 'HLEN many', 'HPERSIST many FIELDS 3 soon late f0']);
    expect(replies).toEqual([2, 101, [-2, 1, -1]]);
  });

  test('expiry times follow a hash that is renamed, copied, moved or swapped, and are removed with its key', async () => {
    await call('CONFIG RESETSTAT');
    await pipeline([
      'MULTI',
      ...['flushed', 'a', 'b', 'c', 'deleted', 'replaced'].flatMap((key) => [
        `HSETEX ${key} PX 1 FIELDS 1 f v`,
        ...(key === 'flushed' ? ['FLUSHALL'] : []),
      ]),
      `RENAME a ${'long'.repeat(50)}`,
      'COPY b copy',
      'EXPIRE copy 1000',
      'MOVE c 1',
      'DEL deleted',
      'SET replaced text',
      'SWAPDB 1 2',
      'EXEC',
    ]);
    await waitForExpiredFields(4);
    expect(await call('INFO keyspace')).toBe(
      '# Keyspace\r\ndb0:keys=1,expires=0,avg_ttl=0,keys_with_volatile_items=0\r\n',
    );
  });
});
