/** CLUSTER FAILOVER, FORGET and RESET, and what clients see meanwhile, on real processes. */
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseInfo } from '../../../node/protocol/info-text.ts';
import { getSlotTag } from '../../../node/protocol/scan-routing.ts';
import { startCluster, type TestServer, waitUntil } from '../../support/index.ts';
import { addPrimary, migrateKeyByKey, openSlot, startMigration } from '../../support/migration.ts';
import { callNode, readClusterInfo, waitForClusterField } from '../../support/shard.ts';

const sendToNode = async (server: TestServer, ...args: string[]) => (await server.connect()).send(...args);
const readServerId = (server: TestServer) => callNode(server, 'CLUSTER', 'MYID');

const waitForState = (server: TestServer, state: string) => waitForClusterField(server, 'shard_state', state);

/** Starts one shard of three nodes, which holds one key. */
async function startShard(...args: string[]): Promise<TestServer[]> {
  const { nodes } = await startCluster({ shards: 1, replicas: 2, args });
  await callNode(nodes[0], 'SET', 'foo', 'kept');
  return nodes;
}

test('FAILOVER swaps the roles with a partial resync, and redirects a blocked client', async () => {
  const [primary, replica] = await startShard();
  const blocked = sendToNode(primary, 'BLPOP', '{foo}queue', '0');
  await waitUntil(async () => (await callNode(primary, 'INFO', 'clients')).includes('blocked_clients:1'));
  expect(await sendToNode(primary, 'CLUSTER', 'FAILOVER')).toBe(
    '-ERR You should send CLUSTER FAILOVER to a replica\r\n',
  );
  expect(await sendToNode(replica, 'CLUSTER', 'FAILOVER', 'NOW')).toBe('-ERR syntax error\r\n');

  expect(await sendToNode(replica, 'CLUSTER', 'FAILOVER')).toBe('+OK\r\n');

  const moved = `-MOVED 12182 127.0.0.1:${replica.port}\r\n`;
  expect(await blocked).toBe(moved);
  expect(await sendToNode(primary, 'GET', 'foo')).toBe(moved);
  await waitForState(primary, 'in-sync');
  expect(await callNode(replica, 'GET', 'foo')).toBe('kept');
  expect(parseInfo(await callNode(replica, 'INFO', 'stats')).sync_full).toBe('0');
  expect((await readClusterInfo(primary)).cluster_my_epoch).toBe('1');
});

test('with cluster-replica-no-failover a shard waits for FAILOVER FORCE', async () => {
  const [primary, replica] = await startShard('--cluster-replica-no-failover', 'yes');
  await primary.kill('SIGKILL');
  await waitUntil(async () => (await readClusterInfo(replica)).cluster_nodes_fail === '1');
  expect((await readClusterInfo(replica)).cluster_shard_problem_code).toBe('failover-disabled');
  expect(await sendToNode(replica, 'CLUSTER', 'FAILOVER')).toBe(
    '-ERR Master is down or failed, please use CLUSTER FAILOVER FORCE\r\n',
  );

  await callNode(replica, 'CLUSTER', 'FAILOVER', 'FORCE');

  await waitForState(replica, 'serving');
  expect(await callNode(replica, 'GET', 'foo')).toBe('kept');
});

test('without a quorum only TAKEOVER promotes a replica, and the other nodes follow it when they return', async () => {
  const [primary, replica, other] = await startShard();
  await other.kill('SIGKILL');
  await primary.kill('SIGKILL');
  await waitForState(replica, 'down');
  expect(await readClusterInfo(replica)).toMatchObject({
    cluster_shard_problem_code: 'no-voter-quorum',
    cluster_shard_problem: expect.stringContaining(`127.0.0.1:${primary.port}`),
  });

  await callNode(replica, 'CLUSTER', 'FAILOVER', 'TAKEOVER');

  expect(await callNode(replica, 'APPEND', 'foo', '!')).toBe(5);
  await primary.restart();
  await waitUntil(
    async () => (await callNode<string[]>(primary, 'ROLE'))[0] === 'slave' && (await callNode(replica, 'WAIT', 1, 100)),
  );
  await waitForState(primary, 'in-sync');
});

test('a primary that cannot renew its lease serves no read, but still replies to CLUSTER INFO', async () => {
  const [primary, ...replicas] = await startShard();
  const reader = await primary.connect();
  const readUntilDisconnected = async () => {
    for (let count = 0; count < 1_000_000; count++) await reader.call('GET', 'foo');
  };
  const outcome = readUntilDisconnected().catch((error: Error) => error.message);

  for (const replica of replicas) await replica.kill('SIGSTOP');

  // Only a reply that is deferred when the primary steps down ends in a closed connection rather than an error.
  expect(await outcome).toContain('closed before a reply');
  expect(await sendToNode(primary, 'GET', 'foo')).toMatch(/^-CLUSTERDOWN This shard is not serving\. /);
  await waitForState(primary, 'down');

  for (const replica of replicas) await replica.kill('SIGCONT');
  await waitUntil(async () =>
    (await Promise.all([primary, ...replicas].map((node) => sendToNode(node, 'GET', 'foo')))).includes(
      '$4\r\nkept\r\n',
    ),
  );
});

test('without a lease, a primary replies to no blocking read that times out, and to no query of the keys in a slot', async () => {
  const [primary, ...replicas] = await startShard();
  const reads = [
    'BLPOP {foo}list 0.01',
    'XREAD BLOCK 10 STREAMS {foo}stream 0',
    'CLUSTER COUNTKEYSINSLOT 12182',
    'CLUSTER GETKEYSINSLOT 12182 1',
  ];
  let isDone = false;
  const readers = await Promise.all(reads.map(() => primary.connect()));
  const outcomes = reads.map(async (line, index) => {
    while (!isDone) await readers[index].call(...line.split(' '));
  });
  const settled = Promise.allSettled(outcomes);

  for (const replica of replicas) await replica.kill('SIGSTOP');
  await waitForState(primary, 'down').finally(() => (isDone = true));

  const disconnected = { reason: { message: expect.stringContaining('closed before a reply') } };
  expect(await settled).toMatchObject(reads.map(() => disconnected));
});

test('a script that is still running when its node is demoted gets no reply, and its writes are discarded', async () => {
  const [primary, replica] = await startShard('--busy-reply-threshold', '10');
  const script = `redis.call('SET', KEYS[1], 'unanswered')
    while redis.call('CLUSTER', 'INFO'):find('cluster_my_epoch:0') do end`;
  const outcome = sendToNode(primary, 'EVAL', script, '1', 'foo').catch((error: Error) => error.message);
  await waitUntil(async () => (await sendToNode(primary, 'GET', 'foo')).startsWith('-BUSY'));

  await primary.kill('SIGSTOP');
  await callNode(replica, 'CLUSTER', 'FAILOVER', 'FORCE');
  await waitForState(replica, 'serving');
  await primary.kill('SIGCONT');

  expect(await outcome).toContain('closed before a reply');
  await waitForState(primary, 'in-sync');
  const reader = await primary.connect();
  await reader.call('READONLY');
  expect(await reader.call('GET', 'foo')).toBe('kept');
});

test('nodes that announce DNS names fail over, and redirect by name', async () => {
  const [primary, replica, other] = await startShard('--cluster-announce-ip', 'localhost');
  await other.kill('SIGTERM');

  await primary.kill('SIGTERM');
  await other.restart();

  await waitForState(other, 'in-sync');
  expect(await sendToNode(other, 'GET', 'foo')).toBe(`-MOVED 12182 localhost:${replica.port}\r\n`);
  expect(await callNode(replica, 'GET', 'foo')).toBe('kept');
});

test('a durable shard whose only copy is lost serves nothing until TAKEOVER', async () => {
  const [node] = (await startCluster({ shards: 1 })).nodes;
  await callNode(node, 'SET', 'foo', 'lost');
  await node.kill('SIGKILL');
  rmSync(join(node.dir, 'appendonlydir'), { recursive: true });
  await node.restart();

  expect(await sendToNode(node, 'GET', 'foo')).toMatch(/^-CLUSTERDOWN This shard/);
  await waitForClusterField(node, 'shard_problem_code', 'all-copies-lost');
  expect((await readClusterInfo(node)).cluster_state).toBe('fail');
  await callNode(node, 'CLUSTER', 'FAILOVER', 'TAKEOVER');
  expect(await sendToNode(node, 'GET', 'foo')).toBe('$-1\r\n');
});

test('without persistence, a primary that restarts empty syncs from its replica', async () => {
  const { nodes } = await startCluster({ shards: 1, replicas: 1, args: ['--appendonly', 'no', '--save', ''] });
  await callNode(nodes[0], 'SET', 'foo', 'kept');
  await nodes[0].kill('SIGKILL');
  await nodes[0].restart();

  await waitForState(nodes[0], 'in-sync');
  expect(await callNode(nodes[1], 'GET', 'foo')).toBe('kept');
  await expect.poll(() => callNode(nodes[0], 'DBSIZE')).toBe(1);
});

test('FORGET removes a node everywhere, and after RESET it can join again as a new one', async () => {
  const [primary, replica, other] = await startShard();
  const [primaryId, replicaId, otherId] = await Promise.all([primary, replica, other].map(readServerId));
  expect(await sendToNode(primary, 'CLUSTER', 'FORGET', primaryId)).toBe(
    "-ERR I tried hard but I can't forget myself...\r\n",
  );
  expect(await sendToNode(replica, 'CLUSTER', 'FORGET', primaryId)).toBe("-ERR Can't forget my master!\r\n");
  expect(await sendToNode(primary, 'CLUSTER', 'RESET')).toBe(
    "-ERR CLUSTER RESET can't be called with master nodes containing keys\r\n",
  );

  for (const node of [replica, primary]) expect(await sendToNode(node, 'CLUSTER', 'FORGET', otherId)).toBe('+OK\r\n');

  await expect
    .poll(() => readClusterInfo(primary))
    .toMatchObject({
      cluster_known_nodes: '2',
      cluster_shard_in_sync: `${primaryId},${replicaId}`,
      cluster_shard_voters: primaryId,
    });
  await waitForState(other, 'removed');
  await callNode(other, 'CLUSTER', 'RESET');
  expect(await callNode(other, 'DBSIZE')).toBe(0);
  expect(await readServerId(other)).not.toBe(otherId);
  await callNode(other, 'CLUSTER', 'MEET', primary.host, primary.port);
  await waitUntil(async () => (await sendToNode(other, 'CLUSTER', 'REPLICATE', primaryId)) === '+OK\r\n');
  await waitForState(other, 'in-sync');
  await expect.poll(() => callNode(other, 'DBSIZE')).toBe(1);
});

test('RESET removes a node from the records that list it', async () => {
  const { primaries } = await startCluster({ shards: 2 });
  expect(await sendToNode(primaries[0], 'CLUSTER', 'FORGET', await readServerId(primaries[1]))).toMatch(
    /^-ERR That node is the primary of slots/,
  );

  await callNode(primaries[1], 'CLUSTER', 'RESET', 'HARD');

  const singleNodeInfo = { cluster_known_nodes: '1', cluster_slots_assigned: '8192' };
  await expect.poll(() => readClusterInfo(primaries[0])).toMatchObject(singleNodeInfo);
  await primaries[1].restart();
  expect(await readClusterInfo(primaries[1])).toMatchObject({ ...singleNodeInfo, cluster_slots_assigned: '0' });
});

test('forgetting a dead primary without replicas frees its slots', async () => {
  const { primaries } = await startCluster();
  const deadId = await readServerId(primaries[2]);
  await primaries[2].kill('SIGKILL');
  await waitUntil(async () => (await readClusterInfo(primaries[0])).cluster_nodes_fail === '1');

  await callNode(primaries[0], 'CLUSTER', 'FORGET', deadId);

  await callNode(primaries[0], 'CLUSTER', 'ADDSLOTS', 12182);
  expect(await sendToNode(primaries[0], 'SET', 'foo', '1')).toBe('+OK\r\n');
});

test.each(['FORGET', 'REPLICATE', 'RESET'])(
  '%s succeeds for a primary whose last slot has just migrated',
  async (command) => {
    const { primaries } = await startCluster({ shards: 2 });
    const [remaining, leaving] = await Promise.all(
      [primaries[0], await addPrimary(primaries)].map((node) => node.connect()),
    );
    const [remainingId, leavingId] = await Promise.all(
      [remaining, leaving].map((client) => client.call<string>('CLUSTER', 'MYID')),
    );
    await remaining.call('SET', `{${getSlotTag(0)}}`, 'kept');
    await migrateKeyByKey(remaining, leaving, 0);

    if (command === 'RESET') {
      // The keys of an atomic migration are deleted after the handover.
      await startMigration(leaving, remaining, 0);
      expect(await leaving.call('CLUSTER', 'RESET')).toBe('OK');
    } else {
      await openSlot(leaving, remaining, 0);
      await leaving.call('MIGRATE', primaries[0].host, primaries[0].port, `{${getSlotTag(0)}}`, 0, 60_000);
      const [client, id] = command === 'FORGET' ? [remaining, leavingId] : [leaving, remainingId];
      const pipelined = [
        client.call('CLUSTER', 'SETSLOT', 0, 'NODE', remainingId),
        client.call('CLUSTER', command, id),
      ];
      expect(await Promise.all(pipelined)).toEqual(['OK', 'OK']);
    }

    expect(await remaining.call('GET', `{${getSlotTag(0)}}`)).toBe('kept');
  },
);
