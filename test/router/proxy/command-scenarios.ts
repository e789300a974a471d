/**
 * The router's behavior with any cluster. With three shards, key b is on the first, c on the second, and a on the
 * third.
 */
import { describe, expect, test } from 'vitest';
import { type ClusterOptions, useCluster } from '../../support/cluster.ts';
import { waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';

export function describeCommands(options: ClusterOptions): void {
  describe('commands through the router', () => {
    const cluster = useCluster(options);
    const connectRouter = async (...flags: string[]) => {
      const router = await startRouter(cluster.nodes[0], flags);
      const client = await router.connect();
      await client.call('FLUSHALL');
      return { router, client };
    };

    test('the replies to a pipeline over all shards are in order', async () => {
      const { client } = await connectRouter();
      const numbers = Array.from({ length: 3000 }, (_, i) => i);
      const createValue = (i: number) => String(i).repeat(i % 50);
      const replies = numbers.flatMap((i) => [
        client.call('SET', `k${i}`, createValue(i)),
        client.call('GET', `k${i}`),
      ]);
      const size = client.call('DBSIZE');
      expect(await Promise.all(replies)).toEqual(numbers.flatMap((i) => ['OK', createValue(i)]));
      expect(await size).toBe(3000);

      const seen = new Set<string>();
      let cursor = '0';
      do {
        const [next, keys] = await client.call<[string, string[]]>('SCAN', cursor, 'COUNT', 200);
        for (const key of keys) seen.add(key);
        expect(BigInt(next)).toBeLessThan(2n ** 64n);
        cursor = next;
      } while (cursor !== '0');
      expect(seen.size).toBe(3000);
      expect((await client.call<string[]>('KEYS', 'k299?')).length).toBe(10);
      expect(await client.call('INFO')).toMatch(/cluster_enabled:0\r\n[\s\S]*db0:keys=3000,/);
    });

    test('commands with keys in several slots are split, unless that would break atomicity', async () => {
      const { client } = await connectRouter();
      expect(await client.send('MSET', 'a', '1', 'b', '\xff', 'c', '3')).toBe('+OK\r\n');
      expect(await client.send('MGET', 'c', 'x', 'b', 'c')).toBe('*4\r\n$1\r\n3\r\n$-1\r\n$1\r\n\xff\r\n$1\r\n3\r\n');
      expect(await client.send('EXISTS', 'a', 'a', 'b', 'x')).toBe(':3\r\n');
      expect(await client.send('MSETNX', 'x', '1', 'y', '2')).toMatch(/^-CROSSSLOT .*\{user:1\}/);
      expect(await client.send('RENAME', 'a', 'b')).toMatch(/^-CROSSSLOT .*\{user:1\}/);
      expect(await client.send('MSET', 'a', '1', 'b')).toMatch(/^-ERR wrong number of arguments/);
      expect(await client.send('DEL', 'a', 'b', 'x')).toBe(':2\r\n');
      await client.call('HELLO', 3);
      expect(await client.send('MGET', 'a', 'c')).toBe('*2\r\n_\r\n$1\r\n3\r\n');
      expect(await client.send('SHUTDOWN')).toMatch(/^-ERR .*'shutdown'/);
    });

    test('transactions run on one slot, and WATCH guards them', async () => {
      const { router, client } = await connectRouter();
      const other = await router.connect();
      const runTransaction = (...keys: string[]) =>
        Promise.all([client.send('MULTI'), ...keys.map((key) => client.send('INCR', key)), client.send('EXEC')]);
      expect(await runTransaction('a', '{a}2')).toEqual([
        '+OK\r\n',
        '+QUEUED\r\n',
        '+QUEUED\r\n',
        '*2\r\n:1\r\n:1\r\n',
      ]);
      expect((await runTransaction('a', 'b')).join('')).toMatch(/-CROSSSLOT .*\r\n-EXECABORT /);
      await client.call('WATCH', 'a');
      await other.call('INCR', 'a');
      expect((await runTransaction('a'))[2]).toBe('*-1\r\n');
      await client.call('WATCH', 'a');
      expect((await runTransaction('a'))[2]).toBe('*1\r\n:3\r\n');
    });

    test('scripts and functions are available on every shard', async () => {
      const { client } = await connectRouter();
      expect(await client.call('EVAL', 'return 1', 1, 'a')).toBe(1);
      const sha = 'e0e1f9fabfc9d4800c877a703b823ac0578ff8db';
      await client.call('FUNCTION', 'LOAD', "#!lua name=l\nredis.register_function('f', function() return 2 end)");
      for (const key of ['a', 'b', 'c']) {
        expect([await client.call('EVALSHA', sha, 1, key), await client.call('FCALL', 'f', 1, key)]).toEqual([1, 2]);
      }
      await client.call('SCRIPT', 'FLUSH');
      expect(await client.send('EVALSHA', sha, 1, 'a')).toMatch(/^-NOSCRIPT/);
    });

    test('a blocked client delays no other client, and pops nothing after it disconnects', async () => {
      const { router, client } = await connectRouter();
      const [blockedClient, departingClient] = [await router.connect(), await router.connect()];
      const waitUntilBlocked = (count: number) =>
        waitUntil(async () => (await client.call<string>('INFO', 'clients')).includes(`blocked_clients:${count}\r`));
      departingClient.write('BLPOP a 0\r\n');
      await waitUntilBlocked(1);
      await departingClient.close();
      await waitUntilBlocked(0);
      const popped = blockedClient.call('BLPOP', 'a', 0);
      await waitUntilBlocked(1);
      await client.call('RPUSH', 'a', 'job');
      expect(await popped).toEqual(['a', 'job']);
    });

    test('one subscription receives messages and the events of every shard, once each', async () => {
      const { router, client } = await connectRouter();
      const subscriber = await router.connect();
      await client.call('CONFIG', 'SET', 'notify-keyspace-events', 'E$');
      expect(await subscriber.send('PSUBSCRIBE', '*')).toBe('*3\r\n$10\r\npsubscribe\r\n$1\r\n*\r\n:1\r\n');
      expect(await subscriber.call('SSUBSCRIBE', 'a')).toEqual(['ssubscribe', 'a', 1]);
      await client.call('PUBLISH', 'news', 'first');
      expect(await subscriber.nextDecoded()).toEqual(['pmessage', '*', 'news', 'first']);
      for (const key of ['a', 'b', 'c']) {
        await client.call('SET', key, 1);
        expect(await subscriber.nextDecoded()).toEqual(['pmessage', '*', '__keyevent@0__:set', key]);
      }
      await client.call('SPUBLISH', 'a', 'last');
      expect(await subscriber.nextDecoded()).toEqual(['smessage', 'a', 'last']);
      expect(await subscriber.send('GET', 'a')).toMatch(/^-ERR Can't execute 'get'/);
    });

    test('tracking invalidates in RESP3, and by redirection in RESP2', async () => {
      const { router, client } = await connectRouter();
      const [resp3Client, resp2Client, receiver] = [
        await router.connect(),
        await router.connect(),
        await router.connect(),
      ];
      await resp3Client.call('HELLO', 3);
      await resp3Client.call('CLIENT', 'TRACKING', 'ON', 'OPTIN');
      const id = await receiver.call<number>('CLIENT', 'ID');
      await receiver.call('SUBSCRIBE', '__redis__:invalidate');
      await resp2Client.call('CLIENT', 'TRACKING', 'ON', 'REDIRECT', id, 'BCAST', 'PREFIX', 'c');
      await resp3Client.call('GET', 'b');
      await resp3Client.call('CLIENT', 'CACHING', 'YES');
      await resp3Client.call('GET', 'a');
      for (const key of ['b', 'a', 'c']) await client.call('SET', key, 1);
      expect(await resp3Client.next()).toBe('>2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\na\r\n');
      expect(await receiver.nextDecoded()).toEqual(['message', '__redis__:invalidate', ['c']]);
    });

    test('a malformed request or a slow reader closes only its own connection', async () => {
      const { router, client } = await connectRouter('--max-output-mb', '4');
      const [malformedClient, slowReader] = [await router.connect(), await router.connect()];
      malformedClient.write('PING\r\n*1\r\n$x\r\n');
      expect([await malformedClient.next(), await malformedClient.next()]).toEqual([
        '+PONG\r\n',
        '-ERR Protocol error: invalid bulk length\r\n',
      ]);
      await malformedClient.closed;
      await client.call('SET', 'a', 'x'.repeat(2_000_000));
      slowReader.socket.pause();
      slowReader.write('GET a\r\n'.repeat(40));
      await waitUntil(() => router.command.stderr.includes('--max-output-mb'));
      expect(await client.send('STRLEN', 'a')).toBe(':2000000\r\n');
    });
  });
}
