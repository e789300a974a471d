/** Blocking commands that are retried or aborted, through the router and in the SDK. All keys are in slot 3300. */

import { beforeEach, describe, expect, test } from 'vitest';
import type { Client } from '../../../client/index.ts';
import { openClient } from '../../client/support.ts';
import { type ClusterOptions, useCluster } from '../../support/cluster.ts';
import type { TestClient, TestServer } from '../../support/index.ts';
import { migrateKeyByKey } from '../../support/migration.ts';
import { startRouter } from '../../support/router.ts';
import { waitUntilBlocked } from '../support.ts';

const SLOT = 3300;

export function describeBlocking(options: ClusterOptions): void {
  const cluster = useCluster({ ...options, shards: 2 });
  let ownerIndex = 0;
  let owner: TestClient;

  const getOtherPrimary = (): TestServer => cluster.primaries[1 - ownerIndex];

  async function migrateSlot(): Promise<void> {
    const target = await getOtherPrimary().connect();
    await migrateKeyByKey(owner, target, SLOT);
    ownerIndex = 1 - ownerIndex;
    owner = target;
  }

  beforeEach(async () => {
    owner = await cluster.primaries[ownerIndex].connect();
    await owner.call('FLUSHALL');
    await waitUntilBlocked(owner, 0);
  });

  describe.each(['cluster', 'router'])('the SDK connected to a %s', (kind) => {
    async function connectSdk(): Promise<Client> {
      const url = kind === 'router' ? `redis://127.0.0.1:${(await startRouter(cluster.nodes[0])).port}` : cluster.url;
      return openClient(url, { protocol: 2 });
    }

    test('a retried XREAD returns the entries added since the call', async () => {
      const client = await connectSdk();
      await owner.call('XADD', '{b}old', '1-1', 'f', 'old');
      await owner.call('XADD', '{b}old', '1-2', 'f', 'deleted');
      await owner.call('XDEL', '{b}old', '1-2');
      const keys = ['{b}old', '{b}new', '{b}last'];
      const read = client.call('XREAD', 'BLOCK', 0, 'STREAMS', ...keys, '$', '$', '+');
      await waitUntilBlocked(owner);

      await Promise.all([
        owner.call('MULTI'),
        owner.call('CLIENT', 'KILL', 'TYPE', 'normal'),
        ...keys.flatMap((key) => ['2-1', '2-2'].map((id) => owner.call('XADD', key, id, 'f', 'v'))),
        owner.call('EXEC'),
      ]);

      const entries = ['2-1', '2-2'].map((id) => [id, ['f', 'v']]);
      expect(await read).toEqual(keys.map((key) => [key, entries]));
    });

    test('after a migration a blocking command has its remaining timeout, and XREAD an absolute id', async () => {
      const client = await connectSdk();
      await owner.call('XADD', '{b}stream', '1-1', 'f', 'v');
      const commands = [
        'BLPOP {b}0 TIME',
        'BRPOP {b}1 {b}2 TIME',
        'BRPOPLPUSH {b}3 {b}4 TIME',
        'BLMOVE {b}5 {b}6 LEFT RIGHT TIME',
        'BLMPOP TIME 1 {b}7 LEFT',
        'BZPOPMIN {b}8 TIME',
        'BZPOPMAX {b}9 TIME',
        'BZMPOP TIME 1 {b}10 MIN',
        'XREAD BLOCK TIME000 STREAMS {b}stream $',
      ];
      for (const command of commands)
        client.call(...(command.replace('TIME', '600').split(' ') as [string])).catch(() => {});
      await waitUntilBlocked(owner, commands.length);
      const monitor = await getOtherPrimary().connect();
      await monitor.call('MONITOR');

      await migrateSlot();
      await waitUntilBlocked(owner, commands.length);

      const lines: string[] = [];
      while (lines.length < commands.length) {
        const line = (await monitor.nextDecoded<string>()).replace(/^.*?\] |"/g, '');
        if (/^(B[LRZ]|XREAD BLOCK)/.test(line))
          lines.push(line.replace(/ 5\d\d(\.\d+)?\b/, ' TIME').replace(/ 5\d{5} /, ' TIME000 '));
      }
      expect(lines.sort()).toEqual(commands.map((command) => command.replace('$', '1-1')).sort());
    });

    test.each([
      ['BLPOP b 0', 'RPUSH b x', 'LLEN'],
      ['BZPOPMIN b 0', 'ZADD b 1 x', 'ZCARD'],
    ])('an aborted %s either returns its element or does not remove it', async (pop, push, count) => {
      const client = await connectSdk();
      for (let round = 0; round < 20; round++) {
        const controller = new AbortController();
        const outcome = client
          .with({ signal: controller.signal })
          .call(...(pop.split(' ') as [string]))
          .then(
            () => 'returned',
            (error) => error.code,
          );
        await waitUntilBlocked(owner);
        if (round % 2 === 0) controller.abort();
        const pushed = owner.call(...push.split(' '));
        controller.abort();
        await pushed;

        expect([
          ['returned', 0],
          ['ABORTED', 1],
        ]).toContainEqual([await outcome, await owner.call(count, 'b')]);
        await owner.call('DEL', 'b');
      }
    });

    test('an LPOP that is aborted after it was sent returns its element', async () => {
      const client = await connectSdk();
      await client.rpush('b', 'x');
      const controller = new AbortController();
      const popped = client.with({ signal: controller.signal }).lpop('b');
      controller.abort();
      expect(await popped).toBe('x');
    });
  });

  test.each([
    ['BRPOP b 0', 'RPUSH b x y', 'LRANGE b 0 -1', ['x', 'y']],
    ['BLMPOP 0 1 b LEFT COUNT 2', 'RPUSH b x y z', 'LRANGE b 0 -1', ['x', 'y', 'z']],
    ['BZMPOP 0 1 b MAX COUNT 2', 'ZADD b 1.5 x inf y', 'ZRANGE b 0 -1 WITHSCORES', ['x', '1.5', 'y', 'inf']],
  ])(
    'the router undoes a %s whose client has disconnected when the reply arrives',
    async (pop, push, read, expected) => {
      const router = await startRouter(cluster.nodes[0]);
      const client = await router.connect();
      await client.call('HELLO', 3);
      client.write(`${pop}\r\n`);
      await waitUntilBlocked(owner);

      router.command.process.sendSignal('SIGSTOP');
      await client.close();
      await owner.call(...push.split(' '));
      router.command.process.sendSignal('SIGCONT');

      await expect.poll(() => owner.call(...read.split(' '))).toEqual(expected);
    },
  );

  test('a consumer group named STREAMS does not block the shared connection', async () => {
    const router = await startRouter(cluster.nodes[0]);
    const [consumer, producer] = [await router.connect(), await router.connect()];
    await producer.call('XGROUP', 'CREATE', 'b', 'STREAMS', '$', 'MKSTREAM');
    const read = consumer.call('XREADGROUP', 'COUNT', 1, 'GROUP', 'STREAMS', 'c', 'BLOCK', 0, 'STREAMS', 'b', '>');
    await waitUntilBlocked(owner);
    await producer.call('XADD', 'b', '1-1', 'f', 'v');
    expect(await read).toEqual([['b', [['1-1', ['f', 'v']]]]]);
  });
}
