/** Several started nodes in one process, on the system platform. */
import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { getResidentBytes } from '../../../node/memory/arenas.ts';
import { collectGarbage } from '../../../node/memory/garbage.ts';
import { getAllocatedBytes } from '../../../node/memory/heap.ts';
import type { Platform } from '../../../node/platform/platform.ts';
import { StartError } from '../../../node/platform/start-error.ts';
import { systemDisk } from '../../../node/platform/system/disk.ts';
import { systemPlatform } from '../../../node/platform/system/platform.ts';
import { loadConfig } from '../../../node/server/config/load.ts';
import { createNode, type Node } from '../../../node/server/create-node.ts';
import { DirectoryInUseError } from '../../../node/server/data-directory.ts';
import { readDataset } from '../../support/dataset.ts';
import { createTestDir, readInfoNumber, reservePort, TestClient, waitUntil } from '../../support/index.ts';

const HOST = '127.0.0.1';
const MEBIBYTE = 2 ** 20;

interface RunningNode {
  readonly node: Node;
  readonly client: TestClient;
  readonly port: number;
  readonly directory: string;
}

const openNodes = new Set<Node>();

function buildNode(port: number, directory: string, args: string[] = [], platform = systemPlatform): Node {
  const commonArgs = ['--bind', HOST, '--port', `${port}`, '--dir', directory, '--loglevel', 'nothing'];
  const node = createNode(loadConfig([...commonArgs, '--enable-debug-command', 'yes', ...args]).config, platform);
  openNodes.add(node);
  onTestFinished(disposeAll);
  return node;
}

async function disposeAll(): Promise<void> {
  await Promise.all([...openNodes].map((node) => node[Symbol.asyncDispose]()));
  openNodes.clear();
}

async function startNode(args: string[] = [], directory = createTestDir(), platform?: Platform): Promise<RunningNode> {
  const port = await reservePort();
  const node = buildNode(port, directory, args, platform);
  await node.start();
  return { node, port, directory, client: await TestClient.connect({ host: HOST, port }) };
}

async function dispose(...nodes: RunningNode[]): Promise<void> {
  for (const { node } of nodes) await node[Symbol.asyncDispose]();
  for (const { client } of nodes) client.abandon();
}

async function writeEveryType(client: TestClient): Promise<void> {
  const members = Array.from({ length: 1000 }, (_, index) => `${index}.5`);
  await client.call('DEBUG', 'POPULATE', 5000);
  await client.call('SET', 'large', 'x'.repeat(MEBIBYTE), 'EX', 1000);
  for (const command of ['HSET', 'SADD', 'RPUSH', 'ZADD']) await client.call(command, command, ...members);
  await client.call('XADD', 'stream', '*', 'field', 'value');
  await client.call('EVAL', "return redis.call('INCR', 'counter')", 0);
}

function measureResources() {
  const handles = process.getActiveResourcesInfo().filter((type) => type !== 'CloseReq');
  return { heapBytes: getAllocatedBytes(), descriptorCount: readdirSync('/dev/fd').length, handles: handles.sort() };
}

/**
 * Resolves to the resources in use once no socket or timer is active. A destroyed socket stays active until the end of
 * the event loop iteration, and the test runner has a short timer of its own at the start of a test.
 */
async function measureIdleResources() {
  await waitUntil(() => !measureResources().handles.some((type) => type.startsWith('TCP') || type === 'Timeout'));
  await setImmediate();
  return measureResources();
}

test('two nodes have their own keys, settings, client ids, statistics and files', async () => {
  const startDirectory = process.cwd();
  const first = await startNode();
  const second = await startNode();
  expect(await second.client.call('CLIENT', 'ID')).toBe(await first.client.call('CLIENT', 'ID'));

  await first.client.call('CONFIG', 'SET', 'hash-max-listpack-entries', 0);
  await first.client.call('SET', 'key', 'first');
  for (const { client } of [first, second]) await client.call('HSET', 'hash', 'field', 'value');
  await first.client.call('SAVE');

  expect(await second.client.call('EXISTS', 'key')).toBe(0);
  expect(await first.client.call('OBJECT', 'ENCODING', 'hash')).toBe('hashtable');
  expect(await second.client.call('OBJECT', 'ENCODING', 'hash')).toBe('listpack');
  expect(await first.client.call('INFO', 'commandstats')).toContain('cmdstat_set:calls=1,');
  expect(await second.client.call('INFO', 'commandstats')).not.toContain('cmdstat_set:');
  expect([first, second].map(({ directory }) => existsSync(join(directory, 'dump.rdb')))).toEqual([true, false]);
  expect(process.cwd()).toBe(startDirectory);
});

test('maxmemory counts only the data of its own node', async () => {
  const large = await startNode(['--appendonly', 'no']);
  const small = await startNode(['--appendonly', 'no', '--maxmemory', '4mb']);
  await large.client.call('SETRANGE', 'key', 8 * MEBIBYTE, 'x');

  expect(await readInfoNumber(large.client, 'used_memory')).toBeGreaterThan(8 * MEBIBYTE);
  expect(await readInfoNumber(small.client, 'used_memory')).toBeLessThan(MEBIBYTE);
  expect(await small.client.call('SET', 'key', 'value')).toBe('OK');
});

test('a script that has yielded on one node is unaffected by the scripts of another', async () => {
  const busy = await startNode(['--busy-reply-threshold', '10']);
  const other = await startNode();
  const control = await TestClient.connect({ host: HOST, port: busy.port });
  const reply = busy.client.send('EVAL', 'local function spin() while true do end end spin() return 1', 0);
  await waitUntil(async () => (await control.send('PING')).startsWith('-BUSY'));

  const script = 'local function sum(n) if n == 0 then return 0 end return n + sum(n - 1) end return sum(1000)';
  expect(await other.client.call('EVAL', script, 0)).toBe(500_500);

  expect(await control.call('SCRIPT', 'KILL')).toBe('OK');
  expect(await reply).toContain('Script killed by user');
});

test('the compactor of one node frees the arenas that it shares with another', async () => {
  const args = ['--appendonly', 'no'];
  const [emptied, kept] = [await startNode(args), await startNode(args)];
  const roundCount = 6;
  const value = 'v'.repeat(200_000);
  for (let round = 0; round < roundCount; round++) {
    await emptied.client.call('SETRANGE', `filler:${round}`, 15 * MEBIBYTE, 'x');
    await kept.client.call('SET', `key:${round}`, value);
  }
  expect(getResidentBytes()).toBeGreaterThan(80 * MEBIBYTE);
  // Only `emptied` may compact, so the values of `kept` move only if its compactor visits them.
  kept.node.server.compactor.tick = () => {};

  await emptied.client.call('FLUSHALL');

  await waitUntil(() => getResidentBytes() < 33 * MEBIBYTE);
  await dispose(emptied);
  for (let round = 0; round < roundCount; round++) expect(await kept.client.call('GET', `key:${round}`)).toBe(value);
});

test('a replica in the same process copies its primary, and outlives it', async () => {
  const primary = await startNode();
  await writeEveryType(primary.client);
  const replica = await startNode(['--replicaof', HOST, `${primary.port}`]);
  await primary.client.call('SET', 'last', 'write');
  await waitUntil(async () => (await replica.client.send('GET', 'last')) === '$5\r\nwrite\r\n');
  const dataset = await readDataset(primary.client);

  await dispose(primary);
  await writeEveryType((await startNode()).client);

  expect(await readDataset(replica.client)).toEqual(dataset);
});

test.each([
  ['a primary and its replica', false],
  ['two cluster nodes', true],
])('disposing %s in the middle of their work leaks nothing', async (_, isClustered) => {
  const ports = [await reservePort(), await reservePort(), await reservePort()];
  const directories = [createTestDir(), createTestDir()];

  async function runAndDispose(): Promise<WeakRef<object>[]> {
    const firstArgs = ['--metrics-port', `${ports[2]}`, '--unixsocket', 'node.sock'];
    const args = isClustered ? ['--cluster-enabled', 'yes'] : [];
    const secondArgs = isClustered ? args : ['--replicaof', HOST, `${ports[0]}`];
    const nodes = [
      buildNode(ports[0], directories[0], [...args, ...firstArgs]),
      buildNode(ports[1], directories[1], secondArgs),
    ];
    await Promise.all(nodes.map((node) => node.start()));
    const [client, blocked] = await Promise.all([0, 0].map(() => TestClient.connect({ host: HOST, port: ports[0] })));
    if (isClustered) {
      await client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
      await client.call('CLUSTER', 'MEET', HOST, ports[1]);
      await waitUntil(async () => (await client.call<string>('CLUSTER', 'INFO')).includes('cluster_known_nodes:2'));
    }
    await waitUntil(async () => (await client.send('SET', 'ready', 1)) === '+OK\r\n');
    await writeEveryType(client);
    if (!isClustered) expect(await client.call('WAIT', 1, 20_000)).toBe(1);
    blocked.write('BLPOP missing 1000\r\n');
    await waitUntil(async () => (await readInfoNumber(client, 'blocked_clients')) === 1);
    await client.call('BGSAVE');
    client.write('EVAL "while true do end" 0\r\n');
    await waitUntil(() => nodes[0].server.executor.isDeferring);

    await disposeAll();
    for (const connection of [client, blocked]) connection.abandon();
    return nodes.flatMap(({ server }) => [new WeakRef(server.keyspace), new WeakRef(server.config)]);
  }

  // The thread pool and the reserve descriptor of libuv are created on first use.
  await dispose(await startNode());
  const before = await measureIdleResources();

  const references = await runAndDispose();

  expect(await measureIdleResources()).toEqual(before);
  await expect
    .poll(() => {
      collectGarbage();
      return references.filter((reference) => reference.deref() !== undefined).length;
    })
    .toBe(0);
});

test('an orderly stop is reported to the owner, and the next node loads the data', async () => {
  const first = await startNode(['--appendonly', 'no', '--save', '3600 1']);
  await first.client.call('SET', 'key', 'value');

  first.client.write('SHUTDOWN\r\n');

  expect(await first.node.stopped).toBe(0);
  await dispose(first);
  const second = await startNode(['--appendonly', 'no'], first.directory);
  expect(await second.client.call('GET', 'key')).toBe('value');
});

test('a failed fsync is reported as fatal, and the write is not acknowledged', async () => {
  const fatal = Promise.withResolvers<string>();
  let isFailing = false;
  const open: Platform['disk']['open'] = async (path, mode) => {
    const file = await systemDisk.open(path, mode);
    const writeSynced = file.writeSynced.bind(file);
    file.writeSynced = (bytes, offset) =>
      isFailing ? Promise.reject(Object.assign(new Error('EIO'), { code: 'EIO' })) : writeSynced(bytes, offset);
    return file;
  };
  const platform = { ...systemPlatform, disk: { ...systemDisk, open }, fatal: fatal.resolve };
  const { client } = await startNode([], createTestDir(), platform);
  await client.call('SET', 'key', 1);
  isFailing = true;

  await expect(client.send('SET', 'key', 2)).rejects.toThrow();

  expect(await fatal.promise).toContain('EIO');
});

test('a node cannot use the directory or the port of another, and its failed start leaks nothing', async () => {
  const { port, directory, client } = await startNode();
  await client.call('PING');
  const [otherPort, otherDirectory] = [await reservePort(), createTestDir()];
  const { heapBytes, descriptorCount } = measureResources();
  const [sameDirectory, samePort] = [buildNode(otherPort, directory), buildNode(port, otherDirectory)];

  await expect(sameDirectory.start()).rejects.toBeInstanceOf(DirectoryInUseError);
  await expect(samePort.start()).rejects.toBeInstanceOf(StartError);

  for (const node of [sameDirectory, samePort]) await node[Symbol.asyncDispose]();
  expect(measureResources().descriptorCount).toBe(descriptorCount);
  expect(getAllocatedBytes()).toBe(heapBytes);
});

test.runIf(process.platform === 'linux')('a relative unixsocket works in a directory with a long path', async () => {
  const directory = join(createTestDir(), 'd'.repeat(150));
  mkdirSync(directory);

  const running = await startNode(['--unixsocket', 'node.sock'], directory);

  expect(readdirSync(directory)).toContain('node.sock');
  await dispose(running);
  expect(readdirSync(directory)).not.toContain('node.sock');
});
