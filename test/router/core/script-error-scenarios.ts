/** An error that a script returns is its reply, whatever its text. Key b, in slot 3300, is on the first shard. */

import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { defineScript } from '../../../client/index.ts';
import { openClient } from '../../client/support.ts';
import { type ClusterOptions, useCluster } from '../../support/cluster.ts';
import { migrateKeyByKey, openSlot } from '../../support/migration.ts';
import { startRouter } from '../../support/router.ts';

const SOURCE = "redis.call('INCR', KEYS[1]) return {err = ARGV[1]}";
const SHA = createHash('sha1').update(SOURCE).digest('hex');
const LIBRARY = `#!lua name=errors\nredis.register_function('fail', function(KEYS, ARGV) ${SOURCE} end)`;
const COMMANDS = [
  ['EVAL', SOURCE],
  ['EVALSHA', SHA],
  ['FCALL', 'fail'],
] as const;

export function describeScriptErrors(options: ClusterOptions): void {
  const cluster = useCluster({ ...options, shards: 2 });

  /**
   * Returns the errors that the router or the SDK act on if a server sends them, and records connections to a redirect
   * target.
   */
  async function prepareErrors() {
    const listener = createServer((socket) => socket.destroy());
    const connections: unknown[] = [];
    listener.on('connection', (socket) => connections.push(socket));
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void listener.close());
    const ports = [(listener.address() as AddressInfo).port, ...cluster.primaries.map(({ port }) => port)];
    const errors = [
      'READONLY this page is locked',
      "READONLY You can't write against a read only replica.",
      'CLUSTERDOWN The cluster is down',
      'TRYAGAIN Multiple keys request during rehashing of slot',
      'LOADING Redis is loading the dataset in memory',
      'MASTERDOWN Link with MASTER is down',
      'UNBLOCKED force unblock from blocking operation',
      'EXECABORT Transaction discarded because of: CLUSTERDOWN The cluster is down',
      'NOSCRIPT no such play',
      'SCRIPTERROR twice',
      'UNAVAILABLE The command did not run',
      'OUTCOME_UNKNOWN The command may or may not have run',
      'CROSSSLOT two keys',
      `MOVED 1 127.0.0.1:${ports[0]}`,
      ...ports.flatMap((port) => [`MOVED 3300 127.0.0.1:${port}`, `ASK 3300 127.0.0.1:${port}`]),
    ];
    if (options.reference === undefined) errors.push('NOSCRIPT No matching script.');
    const router = await startRouter(cluster.primaries[0], ['--max-pause-ms', '2000']);
    const client = await router.connect();
    await client.call('SCRIPT', 'LOAD', SOURCE);
    await client.call('FUNCTION', 'LOAD', 'REPLACE', LIBRARY);
    await client.call('DEL', 'b');
    return { errors, connections, router, client };
  }

  test('a script runs once and its error is the reply, through the router and at a node', async () => {
    const { errors, connections, client } = await prepareErrors();
    const node = await cluster.primaries[0].connect();
    for (const error of errors) {
      for (const command of COMMANDS) {
        expect(await client.send(...command, 1, 'b', error)).toBe(`-${error}\r\n`);
        expect(await node.send(...command, 1, 'b', error)).toBe(`-${error}\r\n`);
        await Promise.all([client.call('MULTI'), client.call(...command, 1, 'b', error)]);
        expect(await client.send('EXEC')).toBe(`*1\r\n-${error}\r\n`);
        const pipeline = [client.send(...command, 1, 'b', error), client.send('GETDEL', 'b')];
        expect(await Promise.all(pipeline)).toEqual([`-${error}\r\n`, '$1\r\n4\r\n']);
      }
    }
    expect(connections).toEqual([]);
  });

  test.each(['cluster', 'router'])("the SDK reports a script's error as REPLY, from a %s", async (kind) => {
    const { errors, connections, router } = await prepareErrors();
    const sdk = openClient(kind === 'router' ? `redis://127.0.0.1:${router.port}` : cluster.url, { maxPauseMs: 2000 });
    const script = defineScript(SOURCE);
    for (const message of errors) {
      const expected = { code: 'REPLY', message };
      await expect(sdk.run(script, ['b'], [message])).rejects.toMatchObject(expected);
      await expect(sdk.call('FCALL', 'fail', 1, 'b', message)).rejects.toMatchObject(expected);
      await expect(sdk.multi().run(script, ['b'], [message]).exec()).rejects.toMatchObject({ results: [expected] });
      expect(await sdk.getdel('b')).toBe('3');
    }
    expect(connections).toEqual([]);
  });

  test('scripts follow the redirects of a server, and run once each', async () => {
    const { client } = await prepareErrors();
    const [source, target] = await Promise.all(cluster.primaries.map((node) => node.connect()));
    const slot = await source.call<number>('CLUSTER', 'KEYSLOT', 'c');
    const runAll = () => Promise.all(COMMANDS.map((command) => client.send(...command, 1, 'c', 'DONE here')));

    await openSlot(source, target, slot);
    expect(await runAll()).toEqual(COMMANDS.map(() => '-DONE here\r\n'));
    await migrateKeyByKey(source, target, slot);
    expect(await runAll()).toEqual(COMMANDS.map(() => '-DONE here\r\n'));
    expect(await client.call('GET', 'c')).toBe('6');
  });
}
