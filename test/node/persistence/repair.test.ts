/** Corruption from an operator's view: real processes, `slotkeep check`, and its repair. */
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { startCluster } from '../../support/cluster.ts';
import { createTestDir, startServer, type TestServer, waitUntil } from '../../support/index.ts';

const PART = 'appendonlydir/appendonly.aof.1.incr.aof';
const REPAIR = '--repair-with-data-loss';

async function writeKeys(server: TestServer): Promise<void> {
  const client = await server.connect();
  for (const key of ['a', 'b', 'c']) await client.call('SET', key, `value-${key}`);
}

/** Returns the corrupt file, and the offset of the group that holds `text`. */
function flipBitIn(path: string, text: string): { bytes: Buffer; groupOffset: number } {
  const bytes = readFileSync(path);
  const offset = bytes.indexOf(text);
  bytes[offset] ^= 1;
  writeFileSync(path, bytes);
  return { bytes, groupOffset: bytes.lastIndexOf('#G ', offset) };
}

async function readKeysAfterRestart(server: TestServer): Promise<unknown> {
  await server.restart();
  return (await server.connect()).call('MGET', 'a', 'b', 'c');
}

test('a single node stops at a flipped bit, and check finds the same offset and repairs it on request', async () => {
  const server = await startServer();
  await writeKeys(server);
  const path = join(server.dir, PART);
  const { bytes, groupOffset } = flipBitIn(path, 'value-b');
  const whileRunning = await runCli(['check', server.dir, REPAIR]);
  expect(whileRunning).toMatchObject({ code: 1, stderr: expect.stringContaining('is in use') });
  await server.kill();

  const location = `${PART}: at offset ${groupOffset}: the checksum of a group does not match`;
  await expect(server.restart()).rejects.toThrow(new RegExp(`${location}.*slotkeep check \\S+ ${REPAIR}`));
  const { code, stderr } = await runCli(['check', server.dir]);
  expect(code).toBe(1);
  expect(stderr).toContain(`${location}.\n`);
  expect(stderr).toContain(`loses every later write: ${bytes.length - groupOffset} bytes, in at least 2 group commits`);
  expect(readFileSync(path)).toEqual(bytes);

  const repaired = await runCli(['check', server.dir, REPAIR]);
  expect(repaired).toMatchObject({ code: 0, stdout: expect.stringContaining('is valid. Keys: 1.') });
  expect(await readKeysAfterRestart(server)).toEqual(['value-a', null, null]);
  const quarantine = readdirSync(server.dir).find((name) => name.startsWith('quarantine-')) ?? '';
  expect(readFileSync(join(server.dir, quarantine, PART))).toEqual(bytes);
});

test.each([
  ['a missing manifest', (dir: string) => rmSync(join(dir, 'appendonlydir/appendonly.aof.manifest'))],
  ['a corrupt base', (dir: string) => flipBitIn(join(dir, 'appendonlydir/appendonly.aof.1.base.rdb'), 'ctime')],
  ['a corrupt snapshot', (dir: string) => flipBitIn(join(dir, 'dump.rdb'), 'value-a')],
])('the repair of %s keeps what the other files hold', async (_, injectFault) => {
  const server = await startServer();
  await writeKeys(server);
  await (await server.connect()).call('SAVE');
  await server.kill();
  injectFault(server.dir);
  expect(await runCli(['check', server.dir, REPAIR])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Repaired.'),
  });
  expect(await readKeysAfterRestart(server)).toEqual(['value-a', 'value-b', 'value-c']);
});

test('a replica with a corrupt AOF is resynced, and reports the repair', async () => {
  const primary = await startServer();
  const replica = await startServer({ args: ['--replicaof', primary.host, String(primary.port)] });
  const before = await replica.connect();
  await waitUntil(async () => String(await before.call('INFO', 'replication')).includes('master_link_status:up'));
  await writeKeys(primary);
  const path = join(replica.dir, 'appendonlydir/appendonly.aof.2.incr.aof');
  await waitUntil(() => readFileSync(path).includes('value-c'));
  await replica.kill();
  flipBitIn(path, 'value-b');

  await replica.restart();
  const after = await replica.connect();
  await waitUntil(async () => (await after.send('GET', 'b')) === '$7\r\nvalue-b\r\n');
  expect(await after.call('INFO', 'persistence')).toMatch(/storage_repair0:.*was corrupt.*quarantine-/);
});

test('status shows a repair without a problem, and a quarantine that needs an operator as one', async () => {
  const { nodes } = await startCluster({ shards: 1, replicas: 1 });
  const [primary] = nodes;
  const seed = `--seed=${primary.host}:${primary.port}`;
  await writeKeys(primary);
  await Promise.all(nodes.map((node) => node.kill()));
  flipBitIn(join(primary.dir, PART), 'value-b');
  const quarantine = join(primary.dir, 'quarantine-earlier');
  mkdirSync(quarantine);
  writeFileSync(join(quarantine, 'needs-operator'), '');
  await Promise.all(nodes.map((node) => node.restart()));
  const client = await primary.connect();
  await client.call('READONLY');
  await waitUntil(async () => (await client.send('GET', 'b')) === '$7\r\nvalue-b\r\n');

  const { code, stdout } = await runCli(['status', seed]);
  expect([code, stdout]).toEqual([2, expect.stringContaining(`the shard no longer has, in ${quarantine}.`)]);
  expect(stdout).toMatch(/^Shard 1: Repaired on \S+: \S+ was corrupt/m);
  rmSync(quarantine, { recursive: true });
  const report = await waitUntil(async () => {
    const result = await runCli(['status', seed, '--json']);
    return result.code === 0 && JSON.parse(result.stdout);
  });
  expect(report.shards).toMatchObject([{ problems: [], repairs: [expect.stringContaining('was corrupt')] }]);
});

test('a directory is locked without a warning, and its copy is not', async () => {
  const server = await startServer();
  await writeKeys(server);
  await expect(startServer({ dir: server.dir })).rejects.toThrow('is in use by another node');
  const dir = createTestDir();
  cpSync(server.dir, dir, { recursive: true });
  expect(await (await (await startServer({ dir })).connect()).call('DBSIZE')).toBe(3);
  expect(server.log).not.toMatch(/experimental/i);
});
