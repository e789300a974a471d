/** MIGRATE and WATCH when a connection fails, a lease expires, a slot changes owner or a shard fails over. */
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startCluster, startServer, type TestClient, type TestServer, waitUntil } from '../../../support/index.ts';
import { migrateAtomically, openSlot } from '../../../support/migration.ts';

/** The slot of `{b}`, which the first of two shards owns. */
const SLOT = 3300;

async function startKeyMigration(replicas = 0) {
  const cluster = await startCluster({ shards: 2, replicas });
  const [source, target] = await Promise.all(cluster.primaries.map((node) => node.connect()));
  await source.call('MSET', '{b}key', 'old', '{b}gone', 'moved');
  await openSlot(source, target, SLOT);
  await source.call('MIGRATE', '127.0.0.1', cluster.primaries[1].port, '{b}gone', 0, 30_000);
  return { ...cluster, source, target };
}

async function getAfterAsking(target: TestClient, key: string): Promise<unknown> {
  await target.call('ASKING');
  return target.call('GET', key);
}

/**
 * Starts a proxy that disconnects the sender at its RESTORE, and forwards that RESTORE only when `deliver` is called.
 */
async function startFailingProxy({ host, port }: TestServer) {
  const upstream = connect({ host, port }).on('error', () => {});
  const ended = new Promise((resolve) => upstream.on('close', resolve));
  let restore = Buffer.alloc(0);
  const listener = createServer((socket) => {
    upstream.on('data', (chunk) => socket.destroyed || socket.write(chunk));
    socket.on('data', (chunk) => {
      if (!chunk.includes('RESTORE')) return void upstream.write(chunk);
      restore = Buffer.from(chunk);
      socket.destroy();
    });
  });
  await once(listener.listen(0, host), 'listening');
  onTestFinished(() => void listener.close());
  const deliver = () => Promise.race([ended, new Promise((resolve) => upstream.once('data', resolve).write(restore))]);
  return { port: (listener.address() as AddressInfo).port, deliver };
}

test('the delayed RESTORE of a failed MIGRATE does not resurrect a deleted key', async () => {
  const { primaries, source, target } = await startKeyMigration();
  const proxy = await startFailingProxy(primaries[1]);
  expect(await source.send('MIGRATE', '127.0.0.1', proxy.port, '{b}key', 0, 30_000)).toMatch(/^-IOERR/);

  expect(await source.call('DEL', '{b}key')).toBe(1);
  await proxy.deliver();

  expect(await getAfterAsking(target, '{b}key')).toBe(null);
  expect(await getAfterAsking(target, '{b}gone')).toBe('moved');
});

test('a key that MIGRATE COPY left on the target is not resurrected after its deletion', async () => {
  const { primaries, source, target } = await startKeyMigration();
  await source.call('MIGRATE', '127.0.0.1', primaries[1].port, '{b}key', 0, 30_000, 'COPY');

  expect(await source.call('DEL', '{b}key')).toBe(1);

  expect(await getAfterAsking(target, '{b}key')).toBe(null);
});

test.each(['STABLE on both sides', 'a target that rejects primaryauth'])(
  'the copy that a failed MIGRATE left is gone after a deletion, despite %s',
  async (condition) => {
    const { primaries, source, target } = await startKeyMigration();
    await target.call('CONFIG', 'SET', 'requirepass', 'sesame');
    const proxy = await startFailingProxy(primaries[1]);
    const reply = await source.send('MIGRATE', '127.0.0.1', proxy.port, '{b}key', 0, 30_000, 'AUTH', 'sesame');
    expect(reply).toMatch(/^-IOERR/);
    await proxy.deliver();
    if (condition.startsWith('STABLE')) {
      for (const client of [source, target]) await client.call('CLUSTER', 'SETSLOT', SLOT, 'STABLE');
    }

    expect(await source.call('DEL', '{b}key')).toBe(1);

    await openSlot(source, target, SLOT);
    expect(await getAfterAsking(target, '{b}key')).toBe(null);
    expect(await getAfterAsking(target, '{b}gone')).toBe('moved');
  },
);

test('a key that a failover leaves on both sides keeps only the copy of the source', async () => {
  const { primaries, replicas, source, target } = await startKeyMigration(1);
  // Simulates a source that crashes between the target's reply and its own deletion.
  await source.call('MIGRATE', '127.0.0.1', primaries[1].port, '{b}key', 0, 30_000, 'COPY');
  const promoted = await replicas[0].connect();
  await promoted.call('CLUSTER', 'FAILOVER');
  await waitUntil(async () => (await promoted.send('SET', '{b}key', 'new')) === '+OK\r\n');

  expect(await getAfterAsking(target, '{b}key')).toBe(null);
  expect(await promoted.call('MIGRATE', '127.0.0.1', primaries[1].port, '{b}key', 0, 30_000)).toBe('OK');
  expect(await getAfterAsking(target, '{b}key')).toBe('new');
  expect(await getAfterAsking(target, '{b}gone')).toBe('moved');
});

test('without a lease, neither MIGRATE nor an empty EXEC replies', async () => {
  const args = ['--cluster-node-timeout', '60000'];
  const { primaries, replicas } = await startCluster({ shards: 1, replicas: 2, args });
  const [migrator, watcher] = await Promise.all([primaries[0].connect(), primaries[0].connect()]);
  const destination = await startServer();
  await migrator.call('SET', 'key', 'value');
  await watcher.call('WATCH', 'watched');
  await watcher.call('MULTI');
  // The replicas are two of the three voters, so the primary cannot remove them from the in-sync set.
  for (const replica of replicas) process.kill(replica.pid, 'SIGSTOP');
  const resumeReplicas = () => replicas.map(({ pid }) => process.kill(pid, 'SIGCONT'));
  let replies: Promise<string>[];
  try {
    // Longer than a lease. A stalled machine only adds to both waits.
    await sleep(700);
    replies = [watcher.send('EXEC'), migrator.send('MIGRATE', destination.host, destination.port, 'key', 0, 60_000)];
    expect(await Promise.race([...replies, sleep(300, 'no reply')])).toBe('no reply');
    expect(await (await destination.connect()).call('DBSIZE')).toBe(0);
  } finally {
    resumeReplicas();
  }

  expect(await Promise.all(replies)).toEqual(['*0\r\n', '+OK\r\n']);
});

test('a WATCH fails when its slot migrates or the node is demoted', async () => {
  const { primaries, replicas } = await startCluster({ shards: 2, replicas: 1 });
  const [source, target, promoted] = await Promise.all([...primaries, replicas[0]].map((node) => node.connect()));
  const startWatchingClient = async (key: string) => {
    const client = await primaries[0].connect();
    await client.call('WATCH', key);
    await client.call('MULTI');
    return client;
  };
  const [migrated, kept, demoted] = await Promise.all(['{b}', '{c}', '{c}'].map(startWatchingClient));

  await migrateAtomically(source, target, SLOT);
  expect(await migrated.send('EXEC')).toBe('*-1\r\n');
  expect(await kept.send('EXEC')).toBe('*0\r\n');

  await promoted.call('CLUSTER', 'FAILOVER');
  await waitUntil(async () => (await promoted.send('SET', '{c}other', 1)) === '+OK\r\n');
  expect(await demoted.send('EXEC')).toBe('*-1\r\n');
});
