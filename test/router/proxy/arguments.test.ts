/** The router ignores no argument: it applies it, forwards it, or rejects the command. */

import { expect, test } from 'vitest';
import { expectErrorCode, openClient } from '../../client/support.ts';
import { useServer } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';
import { startMockServer } from '../support.ts';

const server = useServer();
const host = '127.0.0.1';

const describeCommand = (
  name: string,
  arity: number,
  tips: string[] = [],
  specs: object[] = [],
  subcommands: unknown[] = [],
) => [name, arity, [], 0, 0, 0, [], tips, specs, subcommands];
const describeKey = (index: number) => ({
  begin_search: { spec: { index } },
  find_keys: { spec: { lastkey: 0, keystep: 1 } },
});

/** Some commands of Valkey 9.2 and Redis 8.12. */
const NEWEST_COMMANDS = [
  describeCommand('hello', -1),
  describeCommand('multi', 1),
  describeCommand('exec', -1, [], [{ begin_search: { spec: [] }, find_keys: { spec: [] } }]),
  describeCommand('incr', 2, [], [describeKey(1)]),
  describeCommand('sflush', -3),
  describeCommand('bless', -2, [], [], [describeCommand('bless|scan', -3, ['request_policy:special'])]),
  describeCommand(
    'himport',
    -2,
    [],
    [],
    [
      describeCommand('himport|prepare', -4, ['request_policy:all_shards']),
      describeCommand('himport|set', -5, [], [describeKey(2)]),
    ],
  ),
];

/**
 * Two mock shards that list those commands, record what they receive, and reply OK. Key b is on the first, and a on the
 * second.
 */
async function startMockCluster() {
  const received: string[][] = [[], []];
  const ports: number[] = [];
  for (const commands of received) {
    const port = await startMockServer((args) => {
      const shards = ports.map((port, i) => ({
        slots: [8192 * i, 8192 * i + 8191],
        nodes: [{ endpoint: host, port, role: 'master', health: 'online' }],
      }));
      const replies: Record<string, unknown> = {
        HELLO: { mode: 'cluster' },
        COMMAND: NEWEST_COMMANDS,
        CLUSTER: shards,
        RESET: 'OK',
      };
      if (replies[args[0]] === undefined) commands.push(args.join(' '));
      return replies[args[0]] ?? 'OK';
    });
    ports.push(port);
  }
  return { received, port: ports[0] };
}

test("EXEC's conditions reach the shard of their keys", async () => {
  const { received, port } = await startMockCluster();
  const client = await (await startRouter({ port })).connect();
  const runTransaction = async (...lines: string[]) =>
    (await Promise.all(['MULTI', ...lines].map((line) => client.send(...line.split(' '))))).at(-1);

  await runTransaction('INCR b', 'EXEC IFEQ {b}version stale NX {b}lock LATER 1');
  await runTransaction('EXEC IFNE a b XX a');
  expect(await runTransaction('INCR b', 'EXEC NX a')).toMatch(/^-CROSSSLOT/);

  expect(received).toEqual([
    ['MULTI', 'INCR b', 'EXEC IFEQ {b}version stale NX {b}lock LATER 1'],
    ['MULTI', 'EXEC IFNE a b XX a'],
  ]);
});

test('commands with connection state, or for several nodes by an unknown rule, are rejected', async () => {
  const { received, port } = await startMockCluster();
  const client = await (await startRouter({ port })).connect();
  const sdk = openClient(`redis://${host}:${port}`);
  for (const line of ['HIMPORT PREPARE fields f', 'HIMPORT SET b fields v']) {
    expect(await client.send(...line.split(' '))).toMatch(/^-ERR .*'himport\|/);
    await expectErrorCode(sdk.call(...(line.split(' ') as [string])), 'INVALID_ARGUMENT');
  }
  for (const line of ['BLESS SCAN 0', 'SFLUSH 0 16383']) {
    expect(await client.send(...line.split(' '))).toMatch(/^-ERR .*'(bless\|scan|sflush)'/);
    await expectErrorCode(sdk.call(...(line.split(' ') as [string])), 'REPLY', line.split(' ')[0].toLowerCase());
  }
  expect(received).toEqual([[], []]);
});

test('a command with extra arguments gets the same reply as from a node', async () => {
  const client = await (await startRouter(server)).connect();
  const lines = [
    'MULTI',
    'INCR a',
    'EXEC a',
    'EXEC',
    'MULTI',
    'INCR a',
    'DISCARD a',
    'EXEC',
    'CLIENT TRACKING OFF a',
    'CLIENT TRACKING OFF NOLOOP',
    'GET a',
  ];
  for (const line of lines) {
    expect(await client.send(...line.split(' ')), line).toBe(await server.client.send(...line.split(' ')));
  }
});

test('CLIENT LIST applies its filters', async () => {
  const router = await startRouter(server);
  const [client, subscriber] = [await router.connect(), await router.connect()];
  await client.call('CLIENT', 'SETNAME', 'one');
  await subscriber.call('CLIENT', 'SETNAME', 'two');
  const id = await subscriber.call<number>('CLIENT', 'ID');
  await subscriber.call('SUBSCRIBE', 'news');
  const listNames = async (filter: string) =>
    (await client.call<string>('CLIENT', 'LIST', ...filter.split(' '))).match(/(?<= name=)\w+/g) ?? [];

  for (const filter of [`ID ${id} 999`, 'TYPE pubsub', 'NOT-NAME one', 'SKIPME yes', 'FLAGS P']) {
    expect(await listNames(filter), filter).toEqual(['two']);
  }
  expect(await listNames(`TYPE normal LADDR ${host}:${router.port}`)).toEqual(['one']);
  for (const filter of ['TYPE replica', 'DB 1', 'MAXAGE 1000', 'IDLE 1000'])
    expect(await listNames(filter), filter).toEqual([]);
  expect(await client.send('CLIENT', 'LIST', 'COLOUR', 'red')).toBe('-ERR syntax error\r\n');
});
