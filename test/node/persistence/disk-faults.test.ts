/** A full disk, and disk errors. */
import { expect, test } from 'vitest';
import { STOP_WRITES_ON_BGSAVE_ERROR } from '../../../node/persistence/settings.ts';
import { SimulatedDisk } from '../../simulation/platform/disk.ts';
import { loadNode } from '../../support/in-process-node.ts';
import { waitUntil } from '../../support/index.ts';

const FULL = '-MISCONF Errors writing to the AOF file: No space left on device\r\n';
const MEBIBYTE = 1024 * 1024;

test('on a full disk, writes are rejected before they run, reads are served, and the node recovers', async () => {
  const disk = new SimulatedDisk();
  disk.capacityBytes = 5 * MEBIBYTE;
  const node = await loadNode(disk);
  let written = 0;
  for (; written < 100 && node.send('SET', written, 'x'.repeat(100_000)) !== FULL; written++)
    await node.waitUntilCommitted();

  expect(node.send('DEL', 0)).toBe(FULL);
  expect(node.call('DBSIZE')).toBe(written);
  expect(node.commitTracker.committedOffset).toBe(node.keyspace.log.head);
  expect(node.storage.isStalled(60_000)).toBe(true);
  disk.capacityBytes *= 2;
  await waitUntil(() => node.events.emit('second') && node.send('DEL', 0) === ':1\r\n');
  await node.waitUntilCommitted();
  expect((await loadNode(new SimulatedDisk(disk.files))).call('DBSIZE')).toBe(written - 1);
});

test('a write that finds no space is not acknowledged until it is written', async () => {
  const disk = new SimulatedDisk();
  disk.hidesCapacity = true;
  const node = await loadNode(disk);
  await node.storage.flush();
  disk.capacityBytes = disk.usedBytes - disk.reservedBytes + 50;
  node.call('SET', 'k', 'x'.repeat(100));
  await waitUntil(() => node.storage.isDiskFull);

  expect(node.send('SET', 'other', 1)).toBe(FULL);
  expect(node.send('DBSIZE')).toBe(FULL);
  expect(node.commitTracker.committedOffset).toBe(0);
  disk.capacityBytes = MEBIBYTE;
  await node.waitUntilCommitted();
  expect(node.send('SET', 'other', 1)).toBe('+OK\r\n');
  expect((await loadNode(new SimulatedDisk(disk.files))).call('STRLEN', 'k')).toBe(100);
});

test('a burst is rejected before it runs, based on the unwritten log and its own size', async () => {
  const disk = new SimulatedDisk();
  disk.capacityBytes = 10 * MEBIBYTE;
  const node = await loadNode(disk);
  expect(node.send('SET', 'large', 'x'.repeat(8 * MEBIBYTE))).toBe(FULL);
  node.call('MULTI');
  const queued = Array.from({ length: 8 }, () => node.send('SET', 'queued', 'x'.repeat(MEBIBYTE)));
  expect([queued[0], queued[7], node.send('EXEC')]).toEqual([
    '+QUEUED\r\n',
    FULL,
    expect.stringMatching(/^-EXECABORT/),
  ]);
  expect(node.storage.isDiskFull).toBe(false);

  const replies = Array.from({ length: 40 }, (_, key) => node.send('SET', key, 'x'.repeat(MEBIBYTE / 2)));
  expect(replies).toEqual([...Array(13).fill('+OK\r\n'), ...Array(27).fill(FULL)]);
  await node.waitUntilCommitted();
  expect(node.call('DBSIZE')).toBe(13);
  expect(node.storage.isDiskFull).toBe(true);
});

test.each([false, true])(
  'if space vanishes, the reservation completes the writes that ran (quota: %s)',
  async (isQuota) => {
    const disk = new SimulatedDisk();
    disk.hidesCapacity = isQuota;
    const node = await loadNode(disk);
    await node.storage.flush();
    disk.capacityBytes = disk.usedBytes;
    node.call('SET', 'k', 'x'.repeat(MEBIBYTE / 2));
    await node.waitUntilCommitted();
    expect(disk.capacityBytes - disk.usedBytes).toBeGreaterThan(MEBIBYTE / 4);

    disk.capacityBytes = 2 ** 30;
    await waitUntil(() => node.events.emit('second') && disk.reservedBytes === 4 * MEBIBYTE);
  },
);

test('writes that bypass the guard, as those of a primary do, leave space for small files', async () => {
  const disk = new SimulatedDisk();
  disk.capacityBytes = 2 * MEBIBYTE;
  const node = await loadNode(disk);
  for (let count = 0; count < 20 && !node.storage.hasStuckWrites; count++) {
    node.executor.runUnit(() => node.keyspace.unit.effects.add('SET').text('k').text('x'.repeat(200_000)));
    await waitUntil(() => node.storage.hasStuckWrites || node.storage.safeOffset === node.keyspace.log.head);
  }
  expect(node.storage.hasStuckWrites).toBe(true);
  expect(await disk.getFreeBytes()).toBeGreaterThan(MEBIBYTE / 4);
  await node.storage.close(false);
});

test.each(['save', 'rewrite', 'sync'] as const)('a %s that does not fit leaves the reserve', async (job) => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk, ['--rdbcompression', 'no', '--stop-writes-on-bgsave-error', 'no']);
  for (let key = 0; key < 60; key++) node.call('SET', key, 'x'.repeat(100_000));
  await node.waitUntilCommitted();
  disk.capacityBytes = disk.usedBytes + 9 * MEBIBYTE;
  let minFreeBytes = Number.POSITIVE_INFINITY;
  disk.onChange = () => (minFreeBytes = Math.min(minFreeBytes, disk.capacityBytes - disk.usedBytes));

  if (job !== 'sync') expect(await node.storage[job]()).toBe(false);
  else {
    const incoming = await node.storage.receiveSync();
    const receive = async () => {
      for (let count = 0; count < 60; count++) await incoming.write(Buffer.alloc(100_000));
    };
    await expect(receive().finally(incoming.discard)).rejects.toThrow('ENOSPC');
  }
  expect(minFreeBytes).toBeGreaterThan(4 * MEBIBYTE);
  expect(node.send('SET', 'after', 1)).toBe('+OK\r\n');
});

test('an AOF without checksums opens on a full disk, and continues in a new part once there is space', async () => {
  const disk = new SimulatedDisk([
    ['appendonlydir/appendonly.aof.manifest', Buffer.from('file appendonly.aof.1.incr.aof seq 1 type i\n')],
    ['appendonlydir/appendonly.aof.1.incr.aof', Buffer.from('*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n')],
  ]);
  disk.capacityBytes = disk.usedBytes;
  const node = await loadNode(disk);
  expect([node.call('GET', 'n'), node.send('INCR', 'n')]).toEqual(['1', FULL]);
  await waitUntil(() => node.storage.aof.writer?.isOutOfSpace);
  disk.capacityBytes = 2 ** 30;
  await waitUntil(() => node.events.emit('second') && node.send('INCR', 'n') === ':2\r\n');
  await node.waitUntilCommitted();
  expect((await loadNode(new SimulatedDisk(disk.files))).call('GET', 'n')).toBe('2');
});

test('a rewrite without space fails without affecting writes, and leaves no files', async () => {
  const disk = new SimulatedDisk();
  disk.hidesCapacity = true;
  const node = await loadNode(disk, ['--rdbcompression', 'no']);
  node.call('SET', 'k', 'x'.repeat(10_000));
  await node.waitUntilCommitted();
  disk.capacityBytes = disk.usedBytes + 2000;

  expect(await node.storage.rewrite()).toBe(false);
  node.call('SET', 'after', 1);
  await node.waitUntilCommitted();
  expect([...disk.files.keys()].filter((path) => /temp|2\.base/.test(path))).toEqual([]);
  expect((await loadNode(new SimulatedDisk(disk.files))).call('DBSIZE')).toBe(2);
});

test('failing snapshots stop writes until one succeeds, unless that is turned off', async () => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk, ['--appendonly', 'no']);
  disk.capacityBytes = 0;
  expect(await node.storage.save()).toBe(false);

  expect(node.send('SET', 'k', 1)).toMatch(/^-MISCONF Writes are refused because the last snapshot/);
  node.config.get(STOP_WRITES_ON_BGSAVE_ERROR).set(false);
  expect(node.send('SET', 'k', 1)).toBe('+OK\r\n');
  node.config.get(STOP_WRITES_ON_BGSAVE_ERROR).set(true);
  disk.capacityBytes = MEBIBYTE;
  await node.storage.save();
  expect(node.send('SET', 'k', 2)).toBe('+OK\r\n');
});

test.each(['always', 'everysec'])('a failed sync is fatal with appendfsync %s', async (policy) => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk, ['--appendfsync', policy]);
  disk.failingOperations.add('sync');
  node.call('SET', 'k', 1);
  await waitUntil(() => node.events.emit('second') && node.fatalReason !== undefined);
  expect(node.fatalReason).toMatch(/^the AOF cannot be (written|synced): EIO/);
});
