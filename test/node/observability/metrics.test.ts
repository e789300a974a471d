import { expect, test } from 'vitest';
import { reservePort, startServer, waitUntil } from '../../support/index.ts';

async function startWithMetrics(args: string[] = []) {
  const port = await reservePort();
  const server = await startServer({ args: ['--metrics-port', String(port), ...args] });
  const get = async (path: string, method = 'GET') => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method });
    return [response.status, await response.text()] as const;
  };
  return { server, client: await server.connect(), get };
}

test('/metrics has the numbers of INFO, with types and labels', async () => {
  const { client, get } = await startWithMetrics();
  await client.send('SET', 'private-key', 'v', 'EX', 100);
  await client.send('LPOP', 'private-key');
  await get('/metrics');
  const [status, text] = await get('/metrics');
  expect(status).toBe(200);
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      '# TYPE slotkeep_commands_processed_total counter',
      '# TYPE slotkeep_rdb_saves_total counter',
      '# TYPE slotkeep_instantaneous_ops_per_sec gauge',
      '# TYPE slotkeep_used_memory gauge',
      'slotkeep_command_calls_total{command="set"} 1',
      'slotkeep_command_failed_calls_total{command="lpop"} 1',
      'slotkeep_error_count_total{code="WRONGTYPE"} 1',
      'slotkeep_db_expires{db="0"} 1',
      'slotkeep_maxclients 10000',
      expect.stringMatching(/^slotkeep_command_latency_seconds\{command="set",percentile="99.9"\} /),
      expect.stringMatching(/^nodejs_heap_size_used_bytes \d/),
    ]),
  );
  expect(text).not.toContain('private-key');
  expect([(await get('/other'))[0], (await get('/metrics', 'POST'))[0]]).toEqual([404, 405]);
});

test('a cluster node is live at once, and ready when the cluster is up', async () => {
  const { client, get } = await startWithMetrics(['--cluster-enabled', 'yes']);
  expect(await get('/livez')).toEqual([200, 'alive\n']);
  expect(await get('/readyz')).toEqual([503, expect.stringContaining('cluster')]);
  await client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await waitUntil(async () => (await get('/readyz'))[0] === 200);
  expect((await get('/metrics'))[1]).toContain('slotkeep_cluster_slots_ok 16384\n');
});

test('a replica is ready while its link is up, and the primary exports replica and commit metrics', async () => {
  const primary = await startWithMetrics();
  const port = String(primary.server.port);
  const replica = await startWithMetrics(['--replicaof', '127.0.0.1', port]);
  await waitUntil(async () => (await replica.get('/readyz'))[0] === 200);
  await primary.client.send('SET', 'k', 'v');
  const [, text] = await primary.get('/metrics');
  expect(text).toContain(`slotkeep_replica_offset{replica="127.0.0.1:${replica.server.port}"} `);
  expect(text).toMatch(/^slotkeep_commit_waits_total [1-9]/m);
  await primary.server.kill('SIGKILL');
  await waitUntil(async () => (await replica.get('/readyz'))[0] === 503);
  expect((await replica.get('/readyz'))[1]).toContain('primary');
});
