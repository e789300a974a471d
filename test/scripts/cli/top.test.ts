import { expect, test } from 'vitest';
import { ClusterSnapshot } from '../../../scripts/admin/cluster-snapshot.ts';
import { computeMetrics, formatFrame } from '../../../scripts/cli/top/frame.ts';
import { createSeedLine, type SampledNode } from '../../../scripts/cli/top/sampler.ts';
import { runCli, startCli } from '../../support/cli.ts';
import { reservePort, startCluster, startServer } from '../../support/index.ts';

test("rates cover the sample interval, and lag comes from the primary's INFO", () => {
  const createSample = (atMs: number, calls: number) => {
    const common = { used_memory: '3145728', connected_clients: '2', db0: 'keys=1500,expires=0' };
    const info = {
      ...common,
      role: 'master',
      cmdstat_set: `calls=${calls},usec=${calls * 2}`,
      cmdstat_info: `calls=${atMs},usec=${atMs * 100}`,
      commit_waits: String(calls / 10),
      commit_wait_usec: String(calls * 150),
      master_repl_offset: '5000',
      slave0: 'ip=h,port=1,state=online,offset=2952',
    };
    return new ClusterSnapshot<SampledNode>([
      {
        ...createSeedLine('h:1'),
        primaryId: 'h:2',
        sampledAtMs: atMs,
        pingMs: 0.2,
        info: { ...common, role: 'slave' },
      },
      { ...createSeedLine('h:10'), error: 'refused\x1b[2J' },
      { ...createSeedLine('h:2'), sampledAtMs: atMs, pingMs: 0.1, info },
    ]);
  };
  expect(
    formatFrame(computeMetrics(createSample(3000, 9000), createSample(1000, 1000)), new Date(2020, 0, 1, 12)).split(
      '\n',
    ),
  ).toEqual([
    '12:00:00  nodes up: 2 of 3  primaries: 4K requests/s, 1.5K keys',
    'NODE  ROLE     REQ/S  EXEC  PING   COMMIT  LAG  MEM  KEYS  CONNS',
    'h:2   primary  4K     2us   100us  1.5ms   -    3M   1.5K  2',
    'h:1   replica  0      -     200us  -       2K   3M   1.5K  2',
    'h:10  DOWN     -      -     -      -       -    -    -     -',
    'h:10: refused%1B[2J',
  ]);
});

test('top discovers a cluster from one node, and continues when that node dies', async () => {
  const { nodes } = await startCluster();
  const top = startCli(['top', `127.0.0.1:${nodes[0].port}`, '--interval', '0.1']);
  await top.waitForOutput('nodes up: 3 of 3');
  await nodes[0].kill('SIGKILL');
  await top.waitForOutput(`127.0.0.1:${nodes[0].port}  DOWN`);
  expect(top.stdout).not.toContain('\x1b');
});

test('--json prints one line per frame, also for a standalone node', async () => {
  const server = await startServer();
  await (await server.connect()).send('MSET', 'a', 1, 'b', 2);
  const { code, stdout } = await runCli(['top', `127.0.0.1:${server.port}`, '--json', '-n', '1', '-i', '0.1']);
  expect(code).toBe(0);
  expect(JSON.parse(stdout).nodes).toMatchObject([{ role: 'primary', keys: 2, requestsPerSecond: 0 }]);
});

test('top reports a refused connection', async () => {
  const { code, stderr } = await runCli(['top', `127.0.0.1:${await reservePort()}`]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^slotkeep: Cannot read 127.0.0.1:\d+ \(.*ECONNREFUSED/)]);
});

test('top authenticates with the password in the environment', async () => {
  const server = await startServer({ args: ['--requirepass', 'sesame'] });
  const args = ['top', `127.0.0.1:${server.port}`, '-n', '1', '-i', '0.1'];
  expect((await runCli(args, undefined, { SLOTKEEP_PASSWORD: '' })).stderr).toMatch(/NOAUTH|WRONGPASS/);
  expect((await runCli(args, undefined, { SLOTKEEP_PASSWORD: 'sesame' })).stdout).toContain('nodes up: 1 of 1');
});
