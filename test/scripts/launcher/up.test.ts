import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { PROJECT_DIR } from '../../../scripts/system/paths.ts';
import { isPortFree } from '../../../scripts/system/ports.ts';
import { RunningCommand, runCli, startCli } from '../../support/cli.ts';
import { TestClient, waitUntil } from '../../support/index.ts';
import { createProject } from './project.ts';

const TWO_NODES = 'shards: 2\nreplicas: 0\n';

async function sendCommands(port: number, ...commands: string[][]): Promise<string> {
  const client = await TestClient.connect({ host: '127.0.0.1', port });
  const replies = await Promise.all(commands.map((command) => client.send(...command)));
  await client.close();
  return replies.join('');
}

const listProcesses = () => execFileSync('ps', ['-A', '-ww', '-o', 'args'], { encoding: 'utf8' });

async function areNodesGone(port: number): Promise<boolean> {
  return (await isPortFree(port)) && isPortFree(port + 1);
}

test('up runs three primaries and three replicas until Ctrl-C', async () => {
  const { dir, port } = await createProject('');
  const up = startCli(['up'], dir);
  await up.waitForOutput('Ctrl-C');

  expect(up.stdout).toMatch(new RegExp(`:${port} +primary +0-5460 `));
  expect(up.stdout).toMatch(new RegExp(`:${port + 5} +replica of ${port + 2} `));
  expect(up.stdout).toContain(`redis-cli -c -p ${port} set greeting hello`);
  for (let i = 0; i < 6; i++) expect(await sendCommands(port + i, ['CLUSTER', 'INFO'])).toContain('cluster_state:ok');
  expect(await sendCommands(port, ['SET', 'foo', '1'])).toBe(`-MOVED 12182 127.0.0.1:${port + 2}\r\n`);
  expect(await sendCommands(port + 2, ['SET', 'foo', '1'])).toBe('+OK\r\n');
  expect(await sendCommands(port + 6, ['MGET', 'foo', 'b'])).toBe('*2\r\n$1\r\n1\r\n$-1\r\n');

  up.pressCtrlC();
  expect(await up.finished).toMatchObject({ code: 0, stderr: '' });
  expect(await areNodesGone(port)).toBe(true);
});

test.each(['ready', 'still starting'])('no node outlives a launcher that is killed when %s', async (moment) => {
  const { dir, port } = await createProject(TWO_NODES);
  const up = startCli(['up'], dir);
  if (moment === 'ready') await up.waitForOutput('Ctrl-C');
  else await waitUntil(() => existsSync(join(dir, '.slotkeep', 'node-2', 'node.log')));

  up.process.sendSignal('SIGKILL');
  await up.finished;
  await waitUntil(() => !listProcesses().includes(dir));

  expect(await areNodesGone(port)).toBe(true);
  expect((await runCli(['down'], dir)).stdout).toContain('No cluster is running');
  expect(await runCli(['up', '--detach'], dir)).toMatchObject({ code: 0, stderr: '' });
});

test.each(['SIGTERM', 'SIGKILL'] as const)('%s to npm start stops the cluster', async (signal) => {
  const { dir, port } = await createProject(TWO_NODES);
  const npm = new RunningCommand(['npm', 'start', '--', '--file', join(dir, 'cluster.yml')], PROJECT_DIR);
  await npm.waitForOutput('Ctrl-C');
  npm.process.sendSignal(signal);
  expect((await npm.finished).stderr).not.toMatch(/Building|Installing/);
  expect(await areNodesGone(port)).toBe(true);
});

test('a detached cluster locks its directory until down, and keeps its state across a change of ports', async () => {
  const { dir, port, writeClusterFile } = await createProject(TWO_NODES);
  expect((await runCli(['up', '--detach'], dir)).stdout).toContain('slotkeep down');
  const id = await sendCommands(port, ['CLUSTER', 'MYID']);

  expect(await runCli(['up'], dir, { npm_command: 'start' })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(`^slotkeep: ${dir}/.slotkeep .* npx slotkeep down\n$`),
  });
  const logPath = join(dir, '.slotkeep', 'node-1', 'node.log');
  renameSync(logPath, `${logPath}.1`);
  expect((await runCli(['down'], dir)).stdout).toContain('Stopped the cluster');
  expect(await areNodesGone(port)).toBe(true);
  expect(readFileSync(logPath, 'utf8')).toContain('Stopped');

  writeClusterFile(TWO_NODES, port + 2);
  expect((await runCli(['up', '--detach'], dir)).code).toBe(0);
  expect(await sendCommands(port + 2, ['CLUSTER', 'MYID'])).toBe(id);
  expect(await sendCommands(port + 2, ['GET', 'foo'])).toBe(`-MOVED 12182 127.0.0.1:${port + 3}\r\n`);
});

test('settings apply to every node, and are not visible in the process list', async () => {
  const { dir, port } = await createProject(`${TWO_NODES}settings:\n  maxmemory: 64mb\n  cluster-secret: '--hush "é'`);
  expect((await runCli(['up', '--detach'], dir)).code).toBe(0);
  expect(await sendCommands(port, ['CONFIG', 'GET', 'maxmemory'])).toContain('$8\r\n67108864\r\n');
  expect(await sendCommands(port + 1, ['CONFIG', 'GET', 'cluster-secret'])).toContain('$10\r\n--hush "\xc3\xa9\r\n');
  expect(listProcesses()).not.toContain('--hush');
});

test('the other nodes keep running when one exits, and the launcher fails when all have', async () => {
  const { dir, port } = await createProject(TWO_NODES);
  const up = startCli(['up'], dir);
  await up.waitForOutput('Ctrl-C');
  const pids = [...up.stdout.matchAll(/^ +node-\d.* (\d+)$/gm)].map(([, pid]) => Number(pid));

  process.kill(pids[0], 'SIGKILL');
  await waitUntil(() => up.stderr.includes(`port ${port} exited (SIGKILL)`));
  expect(await sendCommands(port + 1, ['PING'])).toBe('+PONG\r\n');

  process.kill(pids[1], 'SIGKILL');
  expect(await up.finished).toMatchObject({ code: 1, stderr: expect.stringContaining(join(dir, '.slotkeep')) });
});

test.each([1, 10_001])('a port in use, %i above the base port, is named in the error', async (offset) => {
  const { dir, port } = await createProject(TWO_NODES);
  const owner = createServer().listen(port + offset, '127.0.0.1');
  onTestFinished(() => void owner.close());
  await once(owner, 'listening');

  const { code, stderr } = await runCli(['up', '--detach'], dir);

  expect(code).toBe(1);
  expect(stderr).toMatch(
    new RegExp(`^slotkeep: Port ${port + offset}\\b.* is in use. .*base-port in cluster.yml.\\n$`),
  );
});

test('if a node cannot start, its last log line is reported and the others are stopped', async () => {
  const { dir, port } = await createProject(TWO_NODES);
  mkdirSync(join(dir, '.slotkeep', 'node-2'), { recursive: true });
  writeFileSync(join(dir, '.slotkeep', 'node-2', 'nodes.conf'), 'not a cluster state');

  const { code, stderr } = await runCli(['up'], dir);

  expect(code).toBe(1);
  expect(stderr).toMatch(new RegExp(`^slotkeep: The node on port ${port + 1} did not start: .*nodes.conf.*\\n$`));
  expect(await areNodesGone(port)).toBe(true);
});
