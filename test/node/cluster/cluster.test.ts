/** Clusters of real processes. The keys `bar`, `c` and `foo` belong to the first, second and third of three shards. */
import { Cluster } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startCluster, type TestClient, type TestServer, useCluster, waitUntil } from '../../support/index.ts';
import { callNode } from '../../support/shard.ts';

const readServerId = (server: TestServer) => callNode(server, 'CLUSTER', 'MYID');

function waitForInfo(client: TestClient, line: string): Promise<unknown> {
  return waitUntil(async () => (await client.call<string>('CLUSTER', 'INFO')).includes(`${line}\r\n`), {
    description: line,
  });
}

describe('three primaries and three replicas', () => {
  const { nodes, primaries, replicas } = useCluster({ replicas: 1 });

  test('a key of another shard is redirected', async () => {
    const client = await primaries[0].connect();

    expect(await client.send('SET', 'bar', 1)).toBe('+OK\r\n');
    expect(await client.send('GET', 'foo')).toBe(`-MOVED 12182 127.0.0.1:${primaries[2].port}\r\n`);
  });

  test('a replica serves only reads of its own shard, and only after READONLY', async () => {
    const client = await replicas[2].connect();
    const moved = `-MOVED 12182 127.0.0.1:${primaries[2].port}\r\n`;

    expect(await client.send('GET', 'foo')).toBe(moved);
    await client.call('READONLY');
    expect(await client.send('GET', 'foo')).toBe('$-1\r\n');
    expect(await client.send('SET', 'foo', 1)).toBe(moved);
    expect(await client.send('GET', 'bar')).toBe(`-MOVED 5061 127.0.0.1:${primaries[0].port}\r\n`);
    await client.call('READWRITE');
    expect(await client.send('GET', 'foo')).toBe(moved);
  });

  test('roles show in HELLO, INFO and CLUSTER REPLICAS', async () => {
    const [primary, replica] = await Promise.all([primaries[0].connect(), replicas[0].connect()]);
    const [primaryId, replicaId] = await Promise.all([readServerId(primaries[0]), readServerId(replicas[0])]);

    expect(await primary.send('HELLO', 2)).toContain('mode\r\n$7\r\ncluster\r\n$4\r\nrole\r\n$6\r\nmaster');
    expect(await replica.send('HELLO', 2)).toContain('role\r\n$7\r\nreplica');
    expect((await replica.call<string>('INFO', 'replication')).split('\r\n')).toEqual(
      expect.arrayContaining(['role:slave', 'master_host:127.0.0.1', `master_port:${primaries[0].port}`]),
    );
    await expect
      .poll(() => primary.call('CLUSTER', 'SLAVES', primaryId))
      .toEqual([expect.stringMatching(new RegExp(`^${replicaId} \\S+ slave ${primaryId} \\d+ \\d+ 0 connected$`))]);
    expect(await replica.call('CLUSTER', 'MYSHARDID')).toBe(await primary.call('CLUSTER', 'MYSHARDID'));
  });

  test('changes that would orphan slots or chain replicas are rejected', async () => {
    const [primary, replica] = await Promise.all([primaries[0].connect(), replicas[0].connect()]);

    expect(await primary.send('CLUSTER', 'REPLICATE', await readServerId(primaries[0]))).toBe(
      "-ERR Can't replicate myself\r\n",
    );
    expect(await primary.send('CLUSTER', 'REPLICATE', await readServerId(primaries[1]))).toBe(
      '-ERR To set a master the node must be empty and without assigned slots.\r\n',
    );
    expect(await replica.send('CLUSTER', 'REPLICATE', await readServerId(replicas[1]))).toBe(
      '-ERR I can only replicate a master, not a replica.\r\n',
    );
    expect(await primary.send('CLUSTER', 'DELSLOTS', 16383)).toBe('+OK\r\n');
    expect(await primary.send('CLUSTER', 'ADDSLOTS', 16383)).toBe('-ERR Slot 16383 is already busy\r\n');
    expect(await replica.send('CLUSTER', 'DELSLOTS', 0)).toMatch(/^-ERR Only a primary/);
  });

  test('every node reports the same slot map, and has a link to and from each peer', async () => {
    for (const node of nodes) {
      const client = await node.connect();
      const readShardPorts = async () =>
        (await client.call<[number, number, ...[string, number][]][]>('CLUSTER', 'SLOTS')).map(([, , ...shard]) =>
          shard.map(([, port]) => port),
        );
      await expect.poll(readShardPorts).toEqual(primaries.map(({ port }, shard) => [port, replicas[shard].port]));
      await expect.poll(() => client.call('CLUSTER', 'LINKS')).toHaveLength(10);
    }
  });

  test('ioredis writes and reads across all shards', async () => {
    const redis = new Cluster([{ host: '127.0.0.1', port: replicas[0].port }]);
    onTestFinished(() => redis.disconnect());
    const keys = Array.from({ length: 300 }, (_, index) => `ioredis:${index}`);

    await Promise.all(keys.map((key) => redis.set(key, key)));

    expect(await Promise.all(keys.map((key) => redis.get(key)))).toEqual(keys);
    for (const primary of primaries) expect(await (await primary.connect()).call('DBSIZE')).toBeGreaterThan(50);
  });
});

test('a killed primary gets the FAIL flag before the node timeout, while the other shards serve', async () => {
  const { primaries } = await startCluster({ args: ['--cluster-node-timeout', '600000'] });
  const client = await primaries[0].connect();
  const killedId = await readServerId(primaries[2]);

  await primaries[2].kill('SIGKILL');
  await waitForInfo(client, 'cluster_slots_fail:5461');

  expect(await client.call('CLUSTER', 'NODES')).toMatch(new RegExp(`${killedId} \\S+ master,fail `));
  expect(await client.call('CLUSTER', 'SLOTS')).toHaveLength(3);
  await expect.poll(() => client.call('CLUSTER', 'COUNT-FAILURE-REPORTS', killedId)).toBe(1);
  expect(await client.send('SET', 'bar', 1)).toBe('+OK\r\n');

  await client.call('CONFIG', 'SET', 'cluster-require-full-coverage', 'yes');
  expect(await client.send('GET', 'bar')).toBe('-CLUSTERDOWN The cluster is down\r\n');
  await client.call('CONFIG', 'SET', 'cluster-allow-reads-when-down', 'yes');
  expect(await client.send('GET', 'bar')).toBe('$1\r\n1\r\n');
  expect(await client.send('SET', 'bar', 2)).toBe(
    '-CLUSTERDOWN The cluster is down and only accepts read commands\r\n',
  );

  await primaries[2].restart();
  await waitForInfo(client, 'cluster_state:ok');
  expect(await client.send('SET', 'bar', 2)).toBe('+OK\r\n');
});

test('a replica can leave its shard, and then claim a slot that its old primary releases', async () => {
  const { primaries, replicas } = await startCluster({ shards: 1, replicas: 1 });
  const [oldPrimary, newPrimary] = await Promise.all([primaries[0].connect(), replicas[0].connect()]);

  await newPrimary.call('CLUSTER', 'REPLICATE', 'NO', 'ONE');
  await oldPrimary.call('CLUSTER', 'DELSLOTS', 12182);
  await waitForInfo(newPrimary, 'cluster_slots_assigned:16383');
  await newPrimary.call('CLUSTER', 'ADDSLOTS', 12182);
  expect(await newPrimary.send('CLUSTER', 'BUMPEPOCH')).toBe('+BUMPED 1\r\n');
  await waitForInfo(oldPrimary, 'cluster_current_epoch:1');

  expect(await newPrimary.send('SET', 'foo', 1)).toBe('+OK\r\n');
  expect(await oldPrimary.send('GET', 'foo')).toBe(`-MOVED 12182 127.0.0.1:${replicas[0].port}\r\n`);
  const oldPrimaryId = await readServerId(primaries[0]);
  await expect.poll(() => oldPrimary.call('CLUSTER', 'REPLICAS', oldPrimaryId)).toEqual([]);
});

test('a paused node gets the FAIL flag, and flags no peer when it resumes', async () => {
  const { nodes } = await startCluster();
  const client = await nodes[0].connect();

  await nodes[1].kill('SIGSTOP');
  await waitForInfo(client, 'cluster_nodes_fail:1');
  await nodes[1].kill('SIGCONT');
  await waitForInfo(client, 'cluster_nodes_fail:0');

  expect(nodes[1].log).not.toContain('has failed');
});

test('after a restart of all nodes, the state is ok only once every shard is back', async () => {
  const { nodes } = await startCluster({ shards: 2, args: ['--cluster-node-timeout', '600000'] });
  await Promise.all(nodes.map((node) => node.stop()));

  await nodes[0].restart();
  const client = await nodes[0].connect();
  expect(await client.call('CLUSTER', 'INFO')).toContain('cluster_state:fail\r\ncluster_slots_assigned:16384\r\n');

  await nodes[1].restart();
  await waitForInfo(client, 'cluster_state:ok');

  await Promise.all(nodes.map((node) => node.stop()));
  await nodes[0].restart({ args: ['--cluster-enabled', 'yes', '--cluster-node-timeout', '200'] });
  await waitForInfo(await nodes[0].connect(), 'cluster_state:ok');
});
