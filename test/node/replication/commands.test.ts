/** Standalone replication, as clients observe it. */

import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { buildTlsFlags, createAuthority, issueCertificate } from '../../support/certificates.ts';
import { readInfoNumber, reservePort, waitUntil } from '../../support/index.ts';
import {
  readSyncCounts,
  replicateFrom,
  restartAndReconnect,
  startConnectedServer,
  startPair,
  waitForReplicationInfo,
  waitUntilCaughtUp,
} from '../../support/replication.ts';

test('a replica rejects writes unless writable, never propagates its own, and delivers published messages', async () => {
  const [primary, replica] = await startPair();
  expect(await replica.client.call('ROLE')).toEqual(['slave', '127.0.0.1', primary.server.port, 'connected', 0]);
  expect(await primary.client.call('ROLE')).toEqual(['master', 0, [['127.0.0.1', String(replica.server.port), '0']]]);
  expect(await replica.client.call('CONFIG', 'GET', 'replicaof')).toEqual([
    'replicaof',
    `127.0.0.1 ${primary.server.port}`,
  ]);
  expect(await replica.client.send('SET', 'a', '1')).toBe("-READONLY You can't write against a read only replica.\r\n");

  await replica.client.call('CONFIG', 'SET', 'replica-read-only', 'no');
  expect(await replica.client.send('SET', 'a', '1')).toBe('+OK\r\n');
  expect(await readInfoNumber(replica.client, 'master_repl_offset')).toBe(0);

  await replica.client.call('SUBSCRIBE', 'news');
  await primary.client.call('PUBLISH', 'news', 'hello');
  expect(await replica.client.nextDecoded()).toEqual(['message', 'news', 'hello']);
});

test('a replica hides an expired key, and evicts nothing, until its primary deletes', async () => {
  const [primary, replica] = await startPair(
    { args: ['--enable-debug-command', 'yes'] },
    { args: ['--maxmemory', '1', '--maxmemory-policy', 'allkeys-random'] },
  );
  await primary.client.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
  await primary.client.call('SET', 'brief', '1', 'PX', 30);
  await waitUntilCaughtUp(replica, primary);
  await waitUntil(async () => (await replica.client.call('GET', 'brief')) === null, {
    description: 'the key to be hidden',
  });
  expect(await replica.client.call('DBSIZE')).toBe(1);
  await primary.client.call('GET', 'brief');
  await waitUntilCaughtUp(replica, primary);
  expect(await replica.client.call('DBSIZE')).toBe(0);
});

test('WAIT counts the replicas that have the write', async () => {
  const [primary, replica] = await startPair();
  await replica.server.kill('SIGSTOP');
  await primary.client.call('SET', 'a', '1');
  expect(await primary.client.send('WAIT', 1, 30)).toBe(':0\r\n');
  expect(await primary.client.send('WAITAOF', 1, 1, 30)).toBe('*2\r\n:1\r\n:0\r\n');
  const waiting = primary.client.send('WAIT', 1, 0);
  await replica.server.kill('SIGCONT');
  expect(await waiting).toBe(':1\r\n');
  expect(await replica.client.send('WAIT', 0, 0)).toMatch(/^-ERR WAIT cannot be used with replica/);
});

test('min-replicas-to-write rejects writes, and replica-serve-stale-data no rejects reads while the link is down', async () => {
  const primary = await startConnectedServer({ args: ['--min-replicas-to-write', '1'] });
  const replica = await startConnectedServer({ args: ['--replica-serve-stale-data', 'no'] });
  expect(await primary.client.send('SET', 'a', '1')).toBe('-NOREPLICAS Not enough good replicas to write.\r\n');
  await replicateFrom(replica, primary);
  expect(await primary.client.send('SET', 'a', '1')).toBe('+OK\r\n');
  await primary.server.kill();
  await waitForReplicationInfo(replica, 'master_link_status:down');
  expect(await replica.client.send('GET', 'a')).toMatch(/^-MASTERDOWN /);
});

test('a replica authenticates with primaryauth, and reports a wrong password', async () => {
  const [primary, replica] = await Promise.all([
    startConnectedServer(),
    startConnectedServer({ args: ['--primaryauth', 'wrong'] }),
  ]);
  await primary.client.call('CONFIG', 'SET', 'requirepass', 'right');
  await replica.client.call('REPLICAOF', primary.server.host, primary.server.port);
  await waitForReplicationInfo(replica, 'primaryauth: WRONGPASS');
  await replica.client.call('CONFIG', 'SET', 'primaryauth', 'right');
  await waitUntilCaughtUp(replica, primary);
});

test('both sides close an idle link after repl-timeout', async () => {
  const options = { args: ['--repl-timeout', '2', '--repl-ping-replica-period', '1'] };
  const pairs = await Promise.all([startPair(options, options), startPair(options, options)]);
  await Promise.all([pairs[0][1].server.kill('SIGSTOP'), pairs[1][0].server.kill('SIGSTOP')]);
  await Promise.all([
    waitForReplicationInfo(pairs[0][0], 'connected_slaves:0'),
    waitForReplicationInfo(pairs[1][1], 'repl-timeout'),
  ]);
});

test('FAILOVER swaps the roles without a full sync, and unblocks waiting clients with an error', async () => {
  const [first, second] = await startPair();
  const [blocked, writer] = await Promise.all([first.server.connect(), first.server.connect()]);
  const popped = blocked.send('BLPOP', 'queue', 0);
  await second.server.kill('SIGSTOP');
  await first.client.call('SET', 'a', '1');
  await first.client.call('FAILOVER', 'TIMEOUT', 30);
  await waitForReplicationInfo(first, 'master_failover_state:no-failover');
  await waitForReplicationInfo(first, 'role:master');

  await first.client.call('FAILOVER', 'TO', second.server.host, second.server.port);
  const postponedReply = writer.send('SET', 'a', '2');
  await second.server.kill('SIGCONT');
  expect(await postponedReply).toMatch(/^-READONLY /);
  expect(await popped).toMatch(/^-UNBLOCKED /);
  expect(await second.client.send('INCR', 'a')).toBe(':2\r\n');
  await waitUntilCaughtUp(first, second);
  expect(await readSyncCounts(second)).toEqual({ full: 0, resumed: 1 });
});

test('a command that cannot be applied halts the link, and REPLICAOF then starts a full sync', async () => {
  const [primary, replica] = await startPair({}, { args: ['--replica-read-only', 'no'] });
  await replica.client.call('SET', 'jobs', 'text');
  await primary.client.call('RPUSH', 'jobs', 'one');
  await waitForReplicationInfo(replica, '"RPUSH" failed: WRONGTYPE');
  await replicateFrom(replica, primary);
  expect(await replica.client.call('LRANGE', 'jobs', 0, -1)).toEqual(['one']);
});

test('a replica syncs and follows over TLS', async () => {
  const ca = await createAuthority();
  const flags = buildTlsFlags(ca, await issueCertificate(ca, 'node'));
  const tlsPort = await reservePort();
  const primary = await startConnectedServer({ args: [...flags, '--tls-port', String(tlsPort)] });
  const replica = await startConnectedServer({ args: [...flags, '--tls-replication', 'yes'] });
  await primary.client.call('SET', 'before', randomBytes(3_000_000));
  await replica.client.call('REPLICAOF', primary.server.host, tlsPort);
  await waitUntilCaughtUp(replica, primary);
  await primary.client.call('SET', 'after', randomBytes(3_000_000));
  expect(await primary.client.call('WAIT', 1, 0)).toBe(1);
  expect([await replica.client.call('STRLEN', 'before'), await replica.client.call('STRLEN', 'after')]).toEqual([
    3e6, 3e6,
  ]);
});

test('a halted replica does a full sync after a restart', async () => {
  const primary = await startConnectedServer();
  const args = ['--replica-read-only', 'no', '--replicaof', primary.server.host, String(primary.server.port)];
  const replica = await startConnectedServer({ args });
  await primary.client.call('SET', 'kept', '1');
  await waitUntilCaughtUp(replica, primary);
  await replica.client.call('SET', 'jobs', 'text');
  await primary.client.call('RPUSH', 'jobs', 'one');
  await waitForReplicationInfo(replica, '"RPUSH" failed: WRONGTYPE');
  await replica.server.stop();
  await restartAndReconnect(replica);
  await waitUntilCaughtUp(replica, primary);
  expect(await replica.client.call('LRANGE', 'jobs', 0, -1)).toEqual(['one']);
});

test('a promoted writable replica persists and replicates the writes of its own clients', async () => {
  const [, replica] = await startPair({}, { args: ['--replica-read-only', 'no'] });
  const last = await startConnectedServer();
  await replicateFrom(last, replica);
  await replica.client.call('RPUSH', 'jobs', 'one');
  await replica.client.call('REPLICAOF', 'NO', 'ONE');
  await replica.client.call('LSET', 'jobs', 0, 'two');
  await restartAndReconnect(replica);
  await waitUntilCaughtUp(last, replica);
  for (const { client } of [replica, last]) expect(await client.call('LRANGE', 'jobs', 0, -1)).toEqual(['two']);
});

test('a promoted replica persists the part of a transaction that it ran before it halted', async () => {
  const [primary, replica] = await startPair({}, { args: ['--databases', '1'] });
  for (const line of ['MULTI', 'INCR n', 'SELECT 1', 'INCR n', 'EXEC']) await primary.client.call(...line.split(' '));
  await waitForReplicationInfo(replica, '"SELECT" failed');
  await replica.client.call('REPLICAOF', 'NO', 'ONE');
  expect(await replica.client.call('INCR', 'n')).toBe(2);
  await restartAndReconnect(replica);
  expect(await replica.client.call('GET', 'n')).toBe('2');
});

test('SHUTDOWN NOW does not wait for a replica', async () => {
  const [primary, replica] = await startPair({ args: ['--shutdown-timeout', '3600'] });
  await replica.server.kill('SIGSTOP');
  await primary.client.call('SET', 'a', '1');
  primary.client.write('SHUTDOWN NOW\r\n');
  expect(await primary.server.exited).toBe(0);
});
