/** The CLUSTER commands on a single node. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createTestDir, readInfoNumber, reservePort, startServer, useServer, waitUntil } from '../../support/index.ts';

const CLUSTER_MODE = ['--cluster-enabled', 'yes'];

async function startNode(...args: string[]) {
  const server = await startServer({ args: [...CLUSTER_MODE, ...args] });
  const client = await server.connect();
  return { server, client, id: await client.call<string>('CLUSTER', 'MYID') };
}

describe('a node without slots', () => {
  const server = useServer({ args: CLUSTER_MODE });

  test.each([
    ['GET a', '-CLUSTERDOWN Hash slot not served'],
    ['CLUSTER KEYSLOT foo', ':12182'],
    ['CLUSTER KEYSLOT {foo}bar', ':12182'],
    ['CLUSTER SLOTS', '*0'],
    ['CLUSTER LINKS', '*0'],
    ['CLUSTER ADDSLOTS 1 1', '-ERR Slot 1 specified multiple times'],
    ['CLUSTER ADDSLOTS 1 16384', '-ERR Invalid or out of range slot'],
    ['CLUSTER ADDSLOTS x', '-ERR Invalid or out of range slot'],
    ['CLUSTER ADDSLOTSRANGE 5 2', '-ERR start slot number 5 is greater than end slot number 2'],
    ['CLUSTER ADDSLOTSRANGE 5 6 7', "-ERR wrong number of arguments for 'cluster|addslotsrange' command"],
    ['CLUSTER ADDSLOTSRANGE 10 20 15 30', '-ERR Slot 15 specified multiple times'],
    ['CLUSTER DELSLOTS 1', '-ERR Slot 1 is already unassigned'],
    ['CLUSTER SET-CONFIG-EPOCH -1', '-ERR Invalid config epoch specified: -1'],
    ['CLUSTER MEET a,b 1', '-ERR Invalid node address specified: a,b:1'],
    ['CLUSTER MEET 127.0.0.1 x', '-ERR Invalid base port specified: x'],
    ['CLUSTER MEET 127.0.0.1 1 x', '-ERR Invalid bus port specified: x'],
    ['CLUSTER MEET 127.0.0.1 70000', '-ERR Port number is out of range'],
    ['CLUSTER MEET 127.0.0.1 60000', '-ERR Cluster bus port number is out of range'],
    ['CLUSTER REPLICATE foo', '-ERR Unknown node foo'],
    ['CLUSTER REPLICATE NO ONE', '+OK'],
    ['CLUSTER REPLICAS foo', '-ERR Unknown node foo'],
    ['CLUSTER COUNT-FAILURE-REPORTS foo', '-ERR Unknown node foo'],
    ['CLUSTER COUNTKEYSINSLOT 20000', '-ERR Invalid slot'],
    ['CLUSTER GETKEYSINSLOT 1 -1', '-ERR Invalid slot or number of keys'],
    ['CLUSTER SAVECONFIG', '+OK'],
    ['ASKING', '+OK'],
  ])('%s', async (command, reply) => {
    expect(await server.client.send(...command.split(' '))).toBe(`${reply}\r\n`);
  });

  test('a transaction cannot wait for the disk, but its slot changes are decided before the next command', async () => {
    await server.client.call('MULTI');
    await server.client.call('CLUSTER', 'ADDSLOTS', 1);
    await server.client.call('CLUSTER', 'SAVECONFIG');

    expect(await server.client.send('EXEC')).toMatch(/^\*2\r\n\+OK\r\n-ERR This command waits for the disk/);
    expect(await server.client.call('CLUSTER', 'DELSLOTS', 1)).toBe('OK');
    expect(await server.client.call('CLUSTER', 'SLOTS')).toEqual([]);
  });

  test('NODES and INFO describe the node', async () => {
    const { client, port } = server;
    const id = await client.call('CLUSTER', 'MYID');

    expect(await client.call('CLUSTER', 'NODES')).toBe(
      `${id} 127.0.0.1:${port}@${port + 10000} myself,master - 0 0 0 connected\n`,
    );
    expect(await client.call('CLUSTER', 'INFO')).toMatch(/^cluster_state:fail\r\n.*cluster_known_nodes:1\r\n/s);
    expect(await client.call('INFO', 'cluster')).toContain('cluster_enabled:1');
  });
});

test('a standalone node rejects the cluster commands', async () => {
  const client = await (await startServer()).connect();

  for (const command of ['CLUSTER INFO', 'CLUSTER KEYSLOT a', 'READONLY', 'ASKING']) {
    expect(await client.send(...command.split(' '))).toBe('-ERR This instance has cluster support disabled\r\n');
  }
  expect(await client.call('INFO', 'cluster')).toContain('cluster_enabled:0');
});

test('slots and epochs that were acknowledged survive a kill', async () => {
  const { server, client, id } = await startNode();
  const replies = await Promise.all([
    client.send('CLUSTER', 'ADDSLOTSRANGE', 0, 10, 20, 30),
    client.send('CLUSTER', 'SET-CONFIG-EPOCH', 3),
    client.send('CLUSTER', 'SET-CONFIG-EPOCH', 4),
    client.send('CLUSTER', 'BUMPEPOCH'),
    client.send('CLUSTER', 'ADDSLOTS', 12, 5),
    client.send('CLUSTER', 'ADDSLOTS', 11, 40),
    client.send('CLUSTER', 'DELSLOTSRANGE', 21, 29),
  ]);
  await server.kill('SIGKILL');
  await server.restart();

  expect(replies.join('').split('\r\n')).toEqual([
    '+OK',
    '+OK',
    '-ERR Node config epoch is already non-zero',
    '+STILL 3',
    '-ERR Slot 5 is already busy',
    '+OK',
    '+OK',
    '',
  ]);
  const after = await server.connect();
  expect(await after.call('CLUSTER', 'NODES')).toMatch(new RegExp(`^${id} .* 3 connected 0-11 20 30 40\n$`));
});

test('a change that cannot be stored is never acknowledged, and stops the node', async () => {
  const { server, client } = await startNode();
  await client.call('CLUSTER', 'SAVECONFIG');
  mkdirSync(join(server.dir, 'nodes.conf.tmp'));

  await expect(client.send('CLUSTER', 'ADDSLOTS', 1)).rejects.toThrow('closed before a reply');
  expect(await server.exited).toBe(1);
  expect(server.log).toContain('nodes.conf cannot be written');
});

test('keys are counted and listed by slot, and prevent FLUSHSLOTS', async () => {
  const { client } = await startNode();
  await client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await client.call('MSET', '{foo}1', 'x', '{foo}2', 'x', '{foo}3', 'x');
  await client.call('SET', 'bar', 'x');

  expect(await client.send('CLUSTER', 'COUNTKEYSINSLOT', 12182)).toBe(':3\r\n');
  expect((await client.call<string[]>('CLUSTER', 'GETKEYSINSLOT', 12182, 9)).sort()).toEqual([
    '{foo}1',
    '{foo}2',
    '{foo}3',
  ]);
  expect(await client.call('CLUSTER', 'GETKEYSINSLOT', 12182, 2)).toHaveLength(2);
  expect(await client.send('CLUSTER', 'GETKEYSINSLOT', 12182, 0)).toBe('*0\r\n');
  expect(await client.send('MGET', 'foo', 'bar')).toBe("-CROSSSLOT Keys in request don't hash to the same slot\r\n");
  expect(await client.send('CLUSTER', 'FLUSHSLOTS')).toBe('-ERR DB must be empty to perform CLUSTER FLUSHSLOTS.\r\n');

  await client.call('FLUSHALL');
  expect(await client.send('CLUSTER', 'FLUSHSLOTS')).toBe('+OK\r\n');
  expect(await client.send('GET', 'foo')).toBe('-CLUSTERDOWN Hash slot not served\r\n');
});

test('SLOTS and SHARDS show the announced address, in RESP2 and RESP3', async () => {
  const { client, id } = await startNode('--cluster-announce-ip', 'localhost', '--cluster-announce-port', '99');
  const shardId = await client.call('CLUSTER', 'MYSHARDID');
  await client.call('CLUSTER', 'ADDSLOTS', 5);

  expect(await client.send('CLUSTER', 'SLOTS')).toBe(
    `*1\r\n*3\r\n:5\r\n:5\r\n*4\r\n$9\r\nlocalhost\r\n:99\r\n$40\r\n${id}\r\n*0\r\n`,
  );
  const node = ['id', id, 'port', 99, 'ip', 'localhost', 'endpoint', 'localhost', 'role', 'master'];
  expect(await client.call('CLUSTER', 'SHARDS')).toEqual([
    [
      'slots',
      [5, 5],
      'nodes',
      [[...node, 'replication-offset', await readInfoNumber(client, 'master_repl_offset'), 'health', 'online']],
      'id',
      shardId,
    ],
  ]);

  await client.call('CONFIG', 'SET', 'cluster-announce-hostname', 'db', 'cluster-preferred-endpoint-type', 'hostname');
  await client.call('HELLO', 3);
  expect(await client.send('CLUSTER', 'SLOTS')).toBe(
    `*1\r\n*3\r\n:5\r\n:5\r\n*4\r\n$2\r\ndb\r\n:99\r\n$40\r\n${id}\r\n%1\r\n$2\r\nip\r\n$9\r\nlocalhost\r\n`,
  );
  expect(await client.send('CLUSTER', 'SHARDS')).toMatch(/^\*1\r\n%3\r\n\$5\r\nslots\r\n/);
  expect(await client.send('CLUSTER', 'INFO')).toMatch(/^=\d+\r\ntxt:cluster_state/);
});

test('nodes meet on cluster-port, by DNS name, with a secret', async () => {
  const busPort = await reservePort();
  const first = await startNode('--cluster-secret', 'sesame', '--cluster-port', String(busPort));
  const second = await startNode('--cluster-secret', 'sesame', '--bind-source-addr', '127.0.0.1');

  await second.client.call('CLUSTER', 'MEET', 'localhost', first.server.port, busPort);

  await waitUntil(async () => (await first.client.call<string>('CLUSTER', 'NODES')).includes(second.id));
  await expect
    .poll(() => second.client.call('CLUSTER', 'NODES'))
    .toContain(`${first.id} 127.0.0.1:${first.server.port}@${busPort} master`);
});

test('a node with a corrupt state file does not start', async () => {
  const dir = createTestDir();
  writeFileSync(join(dir, 'nodes.conf'), '{"format":');

  await expect(startServer({ dir, args: CLUSTER_MODE })).rejects.toThrow(/exited with 1:.*nodes\.conf is corrupt/s);
});
