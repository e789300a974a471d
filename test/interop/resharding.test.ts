/** The tools of Valkey and Redis migrate slots between Slotkeep nodes, and MIGRATE works across the servers. */
import { describe, expect, test } from 'vitest';
import { getSlotTag } from '../../node/protocol/scan-routing.ts';
import { waitUntil } from '../../scripts/system/wait-until.ts';
import { startCluster, startServer, type TestServer } from '../support/index.ts';
import { openSlot, readNodeId } from '../support/migration.ts';
import { runReferenceTool } from '../support/reference-tools.ts';

const formatAddress = ({ host, port }: TestServer) => `${host}:${port}`;

describe.each(['valkey-cli', 'redis-cli'] as const)('%s', (cli) => {
  const runClusterTool = (...args: (string | number)[]) =>
    runReferenceTool(cli, ['--cluster', ...args, '--cluster-yes'], 'yes\n'.repeat(3));

  test('adds a node, reshards to it, rebalances it empty and deletes it', { timeout: 120_000 }, async () => {
    const [{ primaries }, extra] = await Promise.all([
      startCluster({ shards: 2 }),
      startServer({ args: ['--cluster-enabled', 'yes'] }),
    ]);
    const [first, second, added] = await Promise.all([...primaries, extra].map((node) => node.connect()));
    const seed = formatAddress(primaries[0]);
    const keys = Array.from({ length: 60 }, (_, index) => `{${getSlotTag(index % 4)}}${index}`);
    for (const key of keys) await first.call('SET', key, key);
    await first.call('FUNCTION', 'LOAD', "#!lua name=lib\nredis.register_function('seven', function() return 7 end)");

    await runClusterTool('add-node', formatAddress(extra), seed);
    const haveMet = async () =>
      (await Promise.all([first, second, added].map((client) => client.call<unknown[]>('CLUSTER', 'SHARDS')))).every(
        ({ length }) => length === 3,
      );
    await waitUntil(haveMet, { description: 'the nodes to meet' });
    const [firstId, addedId] = [await readNodeId(first), await readNodeId(added)];
    await runClusterTool('reshard', seed, '--cluster-from', firstId, '--cluster-to', addedId, '--cluster-slots', 6);
    expect(await added.call('DBSIZE')).toBe(60);
    expect(await added.call('FCALL', 'seven', 1, keys[0])).toBe(7);

    await runClusterTool('rebalance', seed, '--cluster-weight', `${addedId}=0`, '--cluster-threshold', 0.0001);
    expect(await added.call('DBSIZE')).toBe(0);
    await runClusterTool('del-node', seed, addedId);

    expect(await runClusterTool('check', seed)).toContain('[OK] All 16384 slots covered.');
    expect(await first.call('CLUSTER', 'NODES')).not.toContain(addedId);
    for (const key of keys) expect(await first.call('GET', key).catch(() => second.call('GET', key))).toBe(key);
  });

  test('fixes slots that were left open, or without an owner', { timeout: 120_000 }, async () => {
    const { primaries } = await startCluster({ shards: 2 });
    const [source, target] = await Promise.all(primaries.map((node) => node.connect()));
    const listKeys = (slot: number) => [0, 1, 2].map((index) => `{${getSlotTag(slot)}}${index}`);
    const keys = [0, 1, 2, 3, 4].flatMap(listKeys);
    for (const key of keys) await source.call('SET', key, key);
    // None, the smaller part and the larger part of a slot's keys have moved.
    for (const slot of [0, 1, 2]) {
      await openSlot(source, target, slot);
      for (const key of listKeys(slot).slice(0, slot))
        await source.call('MIGRATE', primaries[1].host, primaries[1].port, key, 0, 5000);
    }
    await target.call('CLUSTER', 'SETSLOT', 3, 'IMPORTING', await readNodeId(source));
    await source.call('CLUSTER', 'DELSLOTS', 4, 5);
    await expect.poll(() => target.call('CLUSTER', 'INFO')).toContain('cluster_slots_assigned:16382');

    await runClusterTool('fix', formatAddress(primaries[0]));

    const passesCheck = () => runClusterTool('check', formatAddress(primaries[1])).then(Boolean, () => false);
    await waitUntil(passesCheck, { description: 'the check to pass' });
    for (const key of keys) expect(await source.call('GET', key).catch(() => target.call('GET', key))).toBe(key);
  });

  test('merges the keys that two nodes hold in one slot', { timeout: 120_000 }, async () => {
    const nodes = await Promise.all([0, 1].map(() => startServer({ args: ['--cluster-enabled', 'yes'] })));
    const clients = await Promise.all(nodes.map((node) => node.connect()));
    // Each node holds the majority of the keys of one of the two slots.
    const listKeys = (node: number) =>
      [0, 1].flatMap((slot) => ['a', 'b'].slice(slot ^ node).map((name) => `{${getSlotTag(slot)}}${node}${name}`));
    for (const [index, client] of clients.entries()) {
      await client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
      for (const key of listKeys(index)) await client.call('SET', key, key);
      await client.call('CLUSTER', 'DELSLOTSRANGE', 0, index === 0 ? 1 : 16383);
    }
    await clients[1].call('CLUSTER', 'MEET', nodes[0].host, nodes[0].port);
    await expect.poll(() => clients[0].call('CLUSTER', 'INFO')).toContain('cluster_known_nodes:2');
    // Slot 1 gets an owner that holds the smaller part of its keys. `fix` itself assigns slot 0.
    await clients[0].call('MULTI');
    await clients[0].call('CLUSTER', 'ADDSLOTS', 1);
    await clients[0].call('EXEC');
    await expect.poll(() => clients[1].call('CLUSTER', 'INFO')).toContain('cluster_slots_assigned:16383');

    await runClusterTool('fix', formatAddress(nodes[0]), '--cluster-search-multiple-owners');

    for (const key of [0, 1].flatMap(listKeys)) {
      await expect.poll(() => clients[0].call('GET', key).catch(() => clients[1].call('GET', key))).toBe(key);
    }
  });
});

test.each(['valkey', 'redis'] as const)('MIGRATE moves keys to %s and back', async (reference) => {
  const [slotkeep, referenceServer] = await Promise.all([startServer(), startServer({ reference })]);
  const [slotkeepClient, referenceClient] = await Promise.all([slotkeep.connect(), referenceServer.connect()]);
  await slotkeepClient.call('SET', 'string', 'text', 'EX', 1000);
  await slotkeepClient.call('ZADD', 'zset', 1.5, 'member');

  expect(
    await slotkeepClient.call(
      'MIGRATE',
      referenceServer.host,
      referenceServer.port,
      '',
      0,
      5000,
      'KEYS',
      'string',
      'zset',
    ),
  ).toBe('OK');
  expect([await slotkeepClient.call('DBSIZE'), await referenceClient.call('ZSCORE', 'zset', 'member')]).toEqual([
    0,
    '1.5',
  ]);
  expect(
    await referenceClient.call('MIGRATE', slotkeep.host, slotkeep.port, '', 0, 5000, 'KEYS', 'string', 'zset'),
  ).toBe('OK');

  expect([await slotkeepClient.call('GET', 'string'), await slotkeepClient.call('ZSCORE', 'zset', 'member')]).toEqual([
    'text',
    '1.5',
  ]);
  expect(await slotkeepClient.call('TTL', 'string')).toBeGreaterThan(0);
});
