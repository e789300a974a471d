/** The cluster tools of Valkey and Redis, on Slotkeep nodes. */
import { expect, test } from 'vitest';
import { startCluster, startServer, type TestServer } from '../support/index.ts';
import { runReferenceTool } from '../support/reference-tools.ts';

const countKeys = (nodes: TestServer[]) =>
  Promise.all(nodes.map(async (node) => (await node.connect()).call<number>('DBSIZE')));

test.each(['valkey-cli', 'redis-cli'] as const)(
  '%s creates a cluster, checks it and follows its redirects',
  async (cli) => {
    const nodes = await Promise.all(
      Array.from({ length: 6 }, () => startServer({ args: ['--cluster-enabled', 'yes'] })),
    );
    const addresses = nodes.map(({ host, port }) => `${host}:${port}`);

    await runReferenceTool(cli, ['--cluster', 'create', ...addresses, '--cluster-replicas', 1, '--cluster-yes']);

    const report = await runReferenceTool(cli, ['--cluster', 'check', addresses[5]]);
    expect(report).toContain('[OK] All nodes agree about slots configuration.');
    expect(report).toContain('[OK] All 16384 slots covered.');
    expect(report.match(/1 additional replica/g)).toHaveLength(3);

    const script = 'SET bar 1\nSET c 2\nSET foo 3\nGET bar\nGET c\nGET foo\n';
    const output = await runReferenceTool(cli, ['-c', '-p', nodes[5].port], script);
    expect(output.replace(/^-> Redirected.*\n/gm, '')).toBe('OK\nOK\nOK\n1\n2\n3\n');
    expect(await countKeys(nodes.slice(0, 3))).toEqual([1, 1, 1]);
  },
);

test('valkey-benchmark loads every shard', async () => {
  const { primaries } = await startCluster({ replicas: 1 });

  const output = await runReferenceTool('valkey-benchmark', [
    '--cluster',
    '-p',
    primaries[0].port,
    ...'-t set,get -n 6000 -r 1000 -q'.split(' '),
  ]);

  expect(output).toMatch(/SET: [\d.]+ requests per second.*GET: [\d.]+ requests per second/s);
  for (const count of await countKeys(primaries)) expect(count).toBeGreaterThan(0);
});
