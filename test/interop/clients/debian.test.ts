/** Debian's python3-redis and prometheus-redis-exporter against a node. */
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { RunningCommand } from '../../support/cli.ts';
import { killPrimary, SENTINEL_CLUSTER } from '../../support/cluster.ts';
import { reservePort, startCluster, startServer, waitUntil } from '../../support/index.ts';

function requireInstalled(path: string, debianPackage: string): string {
  if (!existsSync(path)) throw new Error(`${path} is missing. Install it with: apt-get install ${debianPackage}`);
  return path;
}

test('redis-py', async () => {
  requireInstalled('/usr/lib/python3/dist-packages/redis', 'python3-redis');
  const server = await startServer();
  const script = fileURLToPath(new URL('redis_py.py', import.meta.url));
  const { stdout, stderr } = await new RunningCommand(['/usr/bin/python3', script, String(server.port)]).finished;
  expect(stderr).toBe('');
  expect(JSON.parse(stdout)).toEqual({
    values: ['grüß', [['a', 1.5]]],
    scan: ['greeting', 'scores'],
    transaction: [1, 2],
    message: 'hello',
    monitor: 'GET watched',
    slowlog: 'ECHO slow',
    keys: 3,
    name: 'py',
  });
});

test('redis-py follows a failover through Sentinel', async () => {
  requireInstalled('/usr/lib/python3/dist-packages/redis', 'python3-redis');
  const { nodes } = await startCluster(SENTINEL_CLUSTER);
  const script = fileURLToPath(new URL('redis_py_sentinel.py', import.meta.url));
  const python = new RunningCommand(['/usr/bin/python3', script, ...nodes.map(({ port }) => String(port))]);
  await python.waitForOutput('writing');
  await killPrimary(nodes[0]);
  const { stdout, stderr } = await python.finished;
  expect(stderr).toBe('');
  expect(JSON.parse(stdout.replace('writing', ''))).toEqual({ moved: true, lost: [], replica: ['1', '2'] });
});

test('prometheus-redis-exporter', async () => {
  const program = requireInstalled('/usr/bin/prometheus-redis-exporter', 'prometheus-redis-exporter');
  const server = await startServer({ args: ['--slowlog-log-slower-than', '0', '--slowlog-max-len', '2'] });
  await (await server.connect()).send('SET', 'k', 'value', 'EX', 100);
  const address = `127.0.0.1:${await reservePort()}`;
  const exporter = new RunningCommand([
    ...[program, '-redis.addr', `redis://127.0.0.1:${server.port}`, '-web.listen-address', address],
    ...['-export-client-list', '-check-single-keys', 'k'],
  ]);
  const response = await waitUntil(() => fetch(`http://${address}/metrics`).catch(() => undefined));
  expect((await response.text()).split('\n')).toEqual(
    expect.arrayContaining([
      'redis_up 1',
      'redis_exporter_last_scrape_error{err=""} 0',
      'redis_db_keys_expiring{db="db0"} 1',
      'redis_commands_total{cmd="set"} 1',
      expect.stringMatching(/^redis_latency_percentiles_usec\{cmd="set",quantile="99"\} \d/),
      'redis_key_size{db="db0",key="k"} 5',
      'redis_slowlog_length 2',
      'redis_tracking_clients 0',
      'redis_config_maxclients 10000',
      expect.stringMatching(/^redis_memory_used_bytes \d/),
      expect.stringMatching(/^redis_connected_clients_details\{.*name="redis_exporter"/),
    ]),
  );
  expect(exporter.stderr).not.toContain('level=error');
});
