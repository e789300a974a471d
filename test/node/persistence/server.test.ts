/** Persistence with real processes and real files. */
import { copyFileSync, existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { readDataset } from '../../support/dataset.ts';
import {
  createTestDir,
  readInfoNumber,
  startServer,
  type TestClient,
  TestServer,
  waitUntil,
} from '../../support/index.ts';
import { BLOOM_SAMPLES, EXPIRING_HASH_SAMPLES, SMALL_SAMPLES } from '../../support/samples.ts';

const NO_AOF = ['--appendonly', 'no'];

async function callAfterRestart(server: TestServer, args: string[] | undefined, ...argv: string[]): Promise<unknown> {
  await server.restart(args && { args });
  return (await server.connect()).call(...argv);
}

function waitForInfoValue(client: TestClient, name: string, value: number): Promise<unknown> {
  return waitUntil(async () => (await readInfoNumber(client, name)) === value, {
    description: `${name} to be ${value}`,
  });
}

test.each(['always', 'everysec', 'no'])('a kill loses no acknowledged write with appendfsync %s', async (policy) => {
  const server = await startServer({ args: ['--appendfsync', policy] });
  await (await server.connect()).send('MSET', 'a', 1, 'b', 2);
  await server.kill();
  expect(await callAfterRestart(server, undefined, 'MGET', 'a', 'b')).toEqual(['1', '2']);
});

test('growth starts a rewrite, which leaves one base and one part, private to their owner', async () => {
  const server = await startServer({ args: ['--auto-aof-rewrite-min-size', '10kb'] });
  const client = await server.connect();
  await Promise.all(Array.from({ length: 1000 }, () => client.send('INCR', 'n')));
  await waitForInfoValue(client, 'aof_rewrites', 1);
  await client.send('INCR', 'n');
  await client.send('SAVE');

  const modes = readdirSync(server.dir, { recursive: true, encoding: 'utf8' })
    .sort()
    .map((name) => `${name} ${(statSync(join(server.dir, name)).mode & 0o777).toString(8)}`);
  expect(modes).toEqual([
    'appendonlydir 700',
    'appendonlydir/appendonly.aof.2.base.rdb 600',
    'appendonlydir/appendonly.aof.2.incr.aof 600',
    'appendonlydir/appendonly.aof.manifest 600',
    'dump.rdb 600',
  ]);
  await server.kill();
  expect(await callAfterRestart(server, undefined, 'GET', 'n')).toBe('1001');
});

test('a save rule takes a snapshot, and an AOF is started from it', async () => {
  const server = await startServer({ args: [...NO_AOF, '--save', '1 1'] });
  const client = await server.connect();
  await client.send('SET', 'a', 1);
  await waitForInfoValue(client, 'rdb_saves', 1);
  expect(await readInfoNumber(client, 'rdb_changes_since_last_save')).toBe(0);
  await server.kill();
  expect(await callAfterRestart(server, [], 'INCR', 'a')).toBe(2);
  await server.kill();
  expect(await callAfterRestart(server, [], 'GET', 'a')).toBe('2');
});

test('background jobs say that they have started, and do not run twice', async () => {
  const client = await (await startServer()).connect();
  client.write('BGSAVE\r\nBGSAVE\r\nSAVE\r\nBGREWRITEAOF\r\nBGREWRITEAOF\r\nBGSAVE CANCEL\r\n');
  for (const reply of [
    '+Background saving started',
    '-ERR Background save already in progress',
    '-ERR Background save already in progress',
    '+Background append only file rewriting started',
    '-ERR Background append only file rewriting already in progress',
    '+Background saving cancelled',
  ]) {
    expect(await client.next()).toBe(`${reply}\r\n`);
  }
  await waitForInfoValue(client, 'aof_rewrites', 1);
  expect(await readInfoNumber(client, 'rdb_saves')).toBe(0);
  expect(await client.call('LASTSAVE')).toBe(await readInfoNumber(client, 'rdb_last_save_time'));
});

test('the AOF is turned on and off while the node runs', async () => {
  const server = await startServer({ args: NO_AOF });
  const client = await server.connect();
  for (const state of ['yes', 'no', 'yes']) {
    await client.send('INCR', 'n');
    expect(await client.send('CONFIG', 'SET', 'appendonly', state)).toBe('+OK\r\n');
    expect(await readInfoNumber(client, 'aof_enabled')).toBe(state === 'yes' ? 1 : 0);
  }
  await client.send('INCR', 'n');
  await server.kill();
  expect(await callAfterRestart(server, [], 'GET', 'n')).toBe('4');
});

test('a file with data that would be ignored fails the start', async () => {
  const server = await startServer();
  await (await server.connect()).send('SET', 'a', 1);
  await server.kill();
  await expect(server.restart({ args: NO_AOF })).rejects.toThrow(/appendonlydir holds data that .*dump.rdb may lack/);

  // A shutdown saves all of the AOF's data, so the AOF may then be ignored; but it misses later writes.
  await server.restart({ args: [] });
  expect(await callAfterRestart(server, NO_AOF, 'INCR', 'a')).toBe(2);
  expect(await callAfterRestart(server, NO_AOF, 'GET', 'a')).toBe('2');
  await expect(server.restart({ args: [] })).rejects.toThrow(/dump.rdb may hold data that .*appendonlydir lacks/);
  rmSync(join(server.dir, 'appendonlydir'), { recursive: true });
  expect(await callAfterRestart(server, [], 'GET', 'a')).toBe('2');
});

test('SHUTDOWN stays up if its snapshot fails, unless forced', async () => {
  const server = await startServer();
  const client = await server.connect();
  mkdirSync(join(server.dir, 'dump.rdb'));
  expect(await client.send('SHUTDOWN')).toBe('-ERR Errors trying to SHUTDOWN. Check logs.\r\n');
  expect(await client.send('SET', 'a', 1)).toMatch(/^-MISCONF/);
  client.write('SHUTDOWN FORCE\r\n');
  expect(await server.exited).toBe(0);
});

test('DEBUG RELOAD and LOADAOF bring back the same data, and check describes its files', async () => {
  const server = await startServer({ args: ['--enable-debug-command', 'yes'] });
  const client = await server.connect();
  for (const argv of [...SMALL_SAMPLES, ...EXPIRING_HASH_SAMPLES, ...BLOOM_SAMPLES]) await client.call(...argv);
  await client.call('BGREWRITEAOF');
  await waitForInfoValue(client, 'aof_rewrites', 1);
  await client.call('INCR', 'n');
  const contents = await readDataset(client);
  for (const subcommand of ['RELOAD', 'LOADAOF']) {
    expect(await client.call('DEBUG', subcommand)).toBe('OK');
    expect(await readDataset(client)).toEqual(contents);
  }

  const { code, stdout } = await runCli(['check', server.dir]);
  expect(code).toBe(0);
  for (const file of ['appendonly.aof.manifest', 'dump.rdb']) expect(stdout).toContain(`${file} is valid. Keys: 33.`);
  expect(stdout).toMatch(/^ {2}hash +4 /m);
  expect(stdout).toMatch(/largest keys.*\n {2}"list:blocks" +0 +list/);
  expect(stdout).toContain('needs RedisBloom, for Bloom filters as in "bloom"');
  const bad = join(server.dir, 'bad.rdb');
  copyFileSync(join(server.dir, 'dump.rdb'), bad);
  writeFileSync(bad, 'REDIS0099', { flag: 'r+' });
  expect(await runCli(['check', bad])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('bad.rdb: at offset'),
  });
});

test('a long load answers LOADING, shows its progress, and saves nothing if it is stopped', async () => {
  const dir = createTestDir();
  const command = (...argv: string[]) =>
    `*${argv.length}\r\n${argv.map((arg) => `$${arg.length}\r\n${arg}\r\n`).join('')}`;
  const slow = command('BITOP', 'NOT', 'big', 'big');
  writeFileSync(join(dir, 'appendonly.aof'), command('SETRANGE', 'big', '500000', 'x') + slow.repeat(500_000));
  const server = new TestServer({ dir });
  const starting = server.start().catch(() => {});
  const client = await waitUntil(() => server.connect().catch(() => undefined));

  expect(await client.send('GET', 'big')).toBe('-LOADING Redis is loading the dataset in memory\r\n');
  expect(await client.call('INFO', 'persistence')).toMatch(/loading:1\r\n.*loading_loaded_perc:/s);
  client.write('SHUTDOWN SAVE\r\n');
  await starting;
  expect(await server.exited).toBe(0);
  expect(existsSync(join(dir, 'dump.rdb'))).toBe(false);
});
