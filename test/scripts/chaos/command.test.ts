/** `slotkeep chaos` as a user runs it. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Toxiproxy } from 'toxiproxy-node-client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { EmbeddedToxiproxy } from '../../../scripts/chaos/proxy/embedded-toxiproxy.ts';
import type { Report } from '../../../scripts/chaos/report/run.ts';
import { isPortFree } from '../../../scripts/system/ports.ts';
import { waitUntil } from '../../../scripts/system/wait-until.ts';
import { runCli, startCli } from '../../support/cli.ts';
import { createTestDir, reservePort } from '../../support/scope.ts';

function writeScenarioFile(body: string): string {
  const path = join(createTestDir(), 'mine.mjs');
  writeFileSync(path, `export default { description: 'Mine.', async run({ cluster, pickShard, wait }) { ${body} } };`);
  return path;
}

test('--list describes every scenario file', async () => {
  const { code, stdout } = await runCli(['chaos', '--list']);
  const names = stdout.match(/(?<=^ {2})\S+(?= +[A-Z].*\.$)/gm);
  expect(code).toBe(0);
  const manual = readFileSync('docs/chaos.md', 'utf8');
  expect(names?.filter((name) => !manual.includes(`| \`${name}\` `))).toEqual([]);
  expect(names?.map((name) => `${name}.ts`).sort()).toEqual(readdirSync('scripts/chaos/scenarios').sort());
});

test.each([
  [['no-such'], 'kill, pause, partition'],
  [['package.json'], 'package.json'],
  [['dist/scripts/terminal/table.js'], 'export default'],
  [['--seed', 'x'], '--seed'],
  [['--duration', '0'], '--duration'],
  [['--sead', '1'], 'Unknown argument'],
  [['--server', ' '], '--server'],
  [['--server', 'a', '--server', 'b'], 'only once'],
  [['--toxiproxy', 'nonsense'], '--toxiproxy'],
  [['--report', 'package.json/out'], 'package.json/out'],
  [['kill', '--server', 'no-such-program'], 'spawn no-such-program ENOENT'],
])('%j exits with 2 and prints the cause', async (args, cause) => {
  const { code, stdout, stderr } = await runCli(['chaos', ...args]);
  expect([code, stdout + stderr]).toEqual([2, expect.stringContaining(cause)]);
});

test('an unreachable Toxiproxy fails the run', async () => {
  const url = `http://127.0.0.1:${await reservePort()}`;
  const { code, stdout } = await runCli(['chaos', 'kill', '--toxiproxy', url]);
  expect([code, stdout]).toEqual([2, expect.stringContaining(url)]);
});

describe.runIf(process.platform === 'linux')('on real processes', { timeout: 180_000 }, () => {
  test('a partition loses nothing, and the report shows the failover', async () => {
    const dir = createTestDir();
    const { code, stdout } = await runCli(['chaos', 'partition', '--seed', '1', '--report', dir]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/partition +1 .* held/)]);

    const [run] = (JSON.parse(readFileSync(join(dir, 'report.json'), 'utf8')) as Report).runs;
    expect(run.faults.map(({ text }) => text)).toContainEqual(expect.stringMatching(/^node\d ↔ the other nodes: cut/));
    const roleTransitions = run.roles.map(({ changes }) => `${changes[0].role} to ${changes.at(-1)?.role}`);
    expect(roleTransitions).toContain('replica to primary');
  });

  test('with asynchronous replication the same partition loses writes', async () => {
    const server = 'slotkeep server --cluster-replica-ack async';
    const { code, stdout } = await runCli(['chaos', 'partition', '--seed', '1', '--server', server]);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/Acknowledged writes lost: [1-9]/)]);
  });

  test("a user's scenario runs, and a write outside the workloads and a crash are reported", async () => {
    const file = writeScenarioFile(`
      const { primary, replica, tag } = await pickShard();
      await primary.call('RPUSH', tag + ':list', 'intruder');
      await replica.call('SHUTDOWN').catch(() => {});
      while (replica.state !== 'down') await wait(10);`);
    const { code, stdout } = await runCli(['chaos', file, '--json']);
    const [{ scenario, findings }] = (JSON.parse(stdout) as Report).runs;
    expect([code, scenario]).toEqual([1, 'mine']);
    expect(findings).toMatchObject([
      { kind: 'extra', message: expect.stringContaining('intruder') },
      { kind: 'crash' },
    ]);
  });

  test('the example scenario in docs/chaos.md passes', async () => {
    const path = join(createTestDir(), 'flap.mjs');
    writeFileSync(path, readFileSync('docs/chaos.md', 'utf8').split('```js\n')[1].split('```')[0]);
    const { code, stdout } = await runCli(['chaos', path, '--seed', '1']);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/flap +1 .* held/)]);
  });

  test('SIGKILL leaves no process, file or proxy behind', async () => {
    const [embedded, tmp] = [await EmbeddedToxiproxy.start(), createTestDir()];
    onTestFinished(() => embedded.close());
    const toxiproxy = new Toxiproxy(embedded.url);
    await toxiproxy.createProxy({
      name: 'existing',
      listen: '127.0.0.1:0',
      upstream: `127.0.0.1:${await reservePort()}`,
    });
    const file = writeScenarioFile(`
      cluster.nodes[0].pause();
      console.log(cluster.routerPort, ...cluster.nodes.map((node) => node.realPort), 'ready');
      await wait(60_000);`);
    const command = startCli(['chaos', file, '--toxiproxy', embedded.url], undefined, { TMPDIR: tmp });
    await command.waitForOutput('ready');
    const ports = command.stdout.split(' ').slice(0, -1).map(Number);
    const countResources = async () => ({
      listening: (await Promise.all(ports.map((port) => isPortFree(port)))).filter((isFree) => !isFree).length,
      directories: readdirSync(tmp).filter((name) => name.startsWith('slotkeep')).length,
      proxies: Object.keys(await toxiproxy.getAll()).length,
    });
    expect(await countResources()).toEqual({ listening: 7, directories: 1, proxies: 79 });

    command.process.sendSignal('SIGKILL');

    await waitUntil(async () => Object.values(await countResources()).join() === '0,0,1');
    expect(Object.keys(await toxiproxy.getAll())).toEqual(['existing']);
  });
});
