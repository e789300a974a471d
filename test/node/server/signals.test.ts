/** Signals, shutdown options and the log file. */
import { existsSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startCli } from '../../support/cli.ts';
import { createTestDir, reservePort, startCluster, startServer, waitUntil } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';

const SHUTDOWN_FAILED = '-ERR Errors trying to SHUTDOWN. Check logs.\r\n';

test('a node survives SIGHUP, opens no inspector on SIGUSR1, and saves on SIGTERM', async () => {
  const server = await startServer({ args: ['--appendonly', 'no'] });
  const client = await server.connect();
  await client.call('SET', 'key', 'kept');
  for (const signal of ['SIGUSR1', 'SIGHUP']) process.kill(server.pid, signal);
  await client.call('SAVE');
  await client.call('APPEND', 'key', ' too');
  await server.restart();

  expect(await (await server.connect()).call('GET', 'key')).toBe('kept too');
  expect(server.log).not.toMatch(/debugger|inspector/i);
});

test('a router survives SIGHUP, and opens no inspector on SIGUSR1', async () => {
  const { command, connect } = await startRouter((await startCluster({ shards: 1 })).nodes[0]);
  for (const signal of ['SIGUSR1', 'SIGHUP'] as const) command.process.sendSignal(signal);
  expect(await (await connect()).send('SET', 'key', 'value')).toBe('+OK\r\n');
  command.process.sendSignal('SIGTERM');

  const { code, stderr } = await command.finished;
  expect(code).toBe(0);
  expect(stderr).not.toMatch(/debugger|inspector/i);
});

test.each([
  ['SIGTERM', ['--save', '', '--shutdown-on-sigterm', 'save'], true],
  ['SIGTERM', ['--shutdown-on-sigterm', 'nosave', 'now'], false],
  ['SIGINT', ['--shutdown-on-sigint', 'nosave'], false],
  ['SIGINT', ['--shutdown-on-sigterm', 'nosave'], true],
] as const)('%s with %j saves a snapshot: %s', async (signal, args, isSaved) => {
  const server = await startServer({ args: [...args] });
  await server.kill(signal);
  expect(await server.exited).toBe(0);
  expect(existsSync(join(server.dir, 'dump.rdb'))).toBe(isSaved);
});

test('SHUTDOWN SAFE stops a standalone node, which rejects FAILOVER', async () => {
  const server = await startServer();
  const client = await server.connect();
  expect(await client.send('SHUTDOWN', 'FAILOVER')).toBe(
    '-ERR SHUTDOWN FAILOVER is only supported in cluster mode.\r\n',
  );
  client.write('SHUTDOWN SAFE\r\n');
  expect(await server.exited).toBe(0);
});

test('SAFE stops a replica, and a primary with slots only with FORCE', async () => {
  const args = ['--shutdown-on-sigterm', 'safe'];
  const [primary, replica] = (await startCluster({ shards: 1, replicas: 1, args })).nodes;
  const client = await primary.connect();
  process.kill(primary.pid, 'SIGTERM');
  await waitUntil(() => primary.log.includes('SAFE'), { description: 'the signal to be ignored' });
  expect(await client.send('SHUTDOWN', 'SAFE')).toBe(SHUTDOWN_FAILED);
  expect(await client.send('SET', 'key', 'value')).toBe('+OK\r\n');

  (await replica.connect()).write('SHUTDOWN SAFE\r\n');
  expect(await replica.exited).toBe(0);
  client.write('SHUTDOWN SAFE FORCE NOW FAILOVER\r\n');
  expect(await primary.exited).toBe(0);
});

test('the log file is recreated after a rename', async () => {
  const server = await startServer({ args: ['--logfile', 'node.log'] });
  const path = join(server.dir, 'node.log');
  renameSync(path, `${path}.1`);
  await server.stop();

  expect(readFileSync(`${path}.1`, 'utf8')).not.toContain('Stopped');
  expect(readFileSync(path, 'utf8')).toContain('Stopped');
});

test('a numeric logfile is a file name', async () => {
  const directory = createTestDir();
  startCli(['server', '--port', String(await reservePort()), '--dir', directory, '--logfile', '6379']);
  const path = join(directory, '6379');
  await waitUntil(() => existsSync(path) && readFileSync(path, 'utf8').includes('Ready'), {
    description: 'the log file',
  });
  expect(readFileSync(path, 'utf8')).toContain('Ready to accept connections');
});
