/** Corrupt AOFs are distinguished from torn ones, and no corrupt data is served. */
import { crc32 } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { listPartFiles, readManifest } from '../../../node/persistence/aof/manifest.ts';
import { DataReader } from '../../../node/persistence/data-reader.ts';
import { CorruptFileError } from '../../../node/persistence/file-error.ts';
import { SimulatedDisk } from '../../simulation/platform/disk.ts';
import { loadNode, openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';

type Files = Map<string, Buffer>;

const MANIFEST = 'appendonlydir/appendonly.aof.manifest';
const BASE = 'appendonlydir/appendonly.aof.1.base.rdb';
const PART = 'appendonlydir/appendonly.aof.1.incr.aof';
const SECOND_PART = 'appendonlydir/appendonly.aof.2.incr.aof';
const THIRD_PART = 'appendonlydir/appendonly.aof.3.incr.aof';
const AS_REPLICA = ['--replicaof', '127.0.0.1', '1'];
const EVERYSEC = ['--appendfsync', 'everysec'];
const SECTOR_BYTES = 512;
const SELECT = '*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n';
const SET_FOREIGN = '*3\r\n$3\r\nSET\r\n$7\r\nforeign\r\n$1\r\n1\r\n';

const scanner = await openNode([], { scope: suiteScope() });

/** Sets the key `index` to `values[index]`, each in a separate group. */
async function writeGroups(values: string[], args: string[] = []) {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk, args);
  const groupEnds: number[] = [];
  for (const [key, value] of values.entries()) {
    node.call('SET', key, value);
    await node.waitUntilCommitted();
    groupEnds.push(getFile(disk.files, PART).length);
  }
  return { disk, node, groupEnds, part: getFile(disk.files, PART) };
}

function getFile(files: Files, path: string): Buffer {
  return files.get(path) ?? expect.fail(`${path} is missing`);
}

function flipBit(bytes: Buffer, offset: number, bit = 0): Buffer {
  const copy = Buffer.from(bytes);
  copy[offset] ^= 1 << bit;
  return copy;
}

function zeroSector(bytes: Buffer, offset: number): Buffer {
  const start = offset - (offset % SECTOR_BYTES);
  return Buffer.from(bytes).fill(0, start, Math.min(start + SECTOR_BYTES, bytes.length));
}

/** Returns `intact`, `torn at N` or `corrupt at N` for the AOF whose first incremental part is `part`. */
async function classify({ files }: SimulatedDisk, part: Buffer): Promise<string> {
  const disk = new SimulatedDisk(files.set(PART, part));
  const reader = new DataReader(scanner, disk, 'scan');
  try {
    await reader.readAof(listPartFiles('appendonlydir', (await readManifest(disk, MANIFEST)) ?? expect.fail()));
  } catch (error) {
    if (error instanceof CorruptFileError) return `corrupt at ${error.intactBytes}`;
    throw error;
  }
  return reader.tornTail === undefined ? 'intact' : `torn at ${reader.tornTail.offset}`;
}

describe.each(['always', 'everysec'])('with appendfsync %s', (policy) => {
  const args = ['--appendfsync', policy];

  test('every flipped bit is corruption, in the last group too', async () => {
    const { disk, part, groupEnds } = await writeGroups(['a', 'b', 'value'.repeat(3)], args);
    for (let offset = 0; offset < part.length; offset++) {
      const groupStart = groupEnds.findLast((end) => end <= offset);
      for (const bit of offset < groupEnds[1] ? [offset % 8] : [0, 1, 2, 3, 4, 5, 6, 7]) {
        const result = await classify(disk, flipBit(part, offset, bit));
        expect(result, `offset ${offset}, bit ${bit}`).toMatch(new RegExp(`^corrupt at ${groupStart ?? '\\d+'}$`));
      }
    }
  });

  test('a last group that is truncated at any offset is torn, even if its value is an AOF', async () => {
    const inner = (await writeGroups(['x'])).part.toString('latin1');
    const { disk, part, groupEnds } = await writeGroups(['a', inner], args);
    expect(await classify(disk, part)).toBe('intact');
    for (let size = groupEnds[0] + 1; size < part.length; size++) {
      const padded = Buffer.concat([part.subarray(0, size)], size % 2 === 0 ? size : part.length);
      expect(await classify(disk, padded), `size ${size}`).toBe(`torn at ${groupEnds[0]}`);
    }
  });

  test('a hole in the last group is torn, but a flipped bit among its own zeros is not', async () => {
    const { disk, part, groupEnds } = await writeGroups(['a', 'x'.repeat(2000) + '\0'.repeat(2000)], args);
    const [start] = groupEnds;
    const headerHole = Buffer.from(part).fill(0, start, start + SECTOR_BYTES - (start % SECTOR_BYTES));
    expect(await classify(disk, headerHole)).toBe(`torn at ${start}`);
    expect(await classify(disk, zeroSector(part, start + 1000))).toBe(`torn at ${start}`);
    expect(await classify(disk, flipBit(part, start + 1000))).toBe(`corrupt at ${start}`);
  });
});

test('a hole before intact groups is torn only if they were written before it was synced', async () => {
  const values = ['a', 'x'.repeat(2000), 'b', 'c'];
  const always = await writeGroups(values);
  const [start] = always.groupEnds;
  expect(await classify(always.disk, zeroSector(always.part, start + 1000))).toBe(`corrupt at ${start}`);

  const { disk, node, part, groupEnds } = await writeGroups(values, EVERYSEC);
  expect(await classify(disk, zeroSector(part, groupEnds[0] + 1000))).toBe(`torn at ${groupEnds[0]}`);
  await node.storage.flush();
  node.call('SET', 'after-sync', 1);
  await node.waitUntilCommitted();
  const synced = zeroSector(getFile(disk.files, PART), groupEnds[0] + 1000);
  expect(await classify(disk, synced)).toBe(`corrupt at ${groupEnds[0]}`);
});

test('zeros from inside a synced group to the end of the file are corruption', async () => {
  const { disk, part, groupEnds } = await writeGroups(['a', 'x'.repeat(100), 'y'.repeat(100)]);
  expect(await classify(disk, Buffer.from(part).fill(0, groupEnds[0] + 50))).toBe(`corrupt at ${groupEnds[0]}`);
});

test('a missing, repeated or swapped group is corruption', async () => {
  const { disk, part, groupEnds } = await writeGroups(['a', 'b', 'c', 'd']);
  const groups = groupEnds.map((end, index) => part.subarray(groupEnds[index - 1] ?? 0, end));
  for (const order of ['023', '0213', '0023', '02']) {
    const changed = Buffer.concat([...order].map((index) => groups[Number(index)]));
    expect(await classify(disk, changed), order).toBe(`corrupt at ${groupEnds[0]}`);
  }
});

test('a unit that takes several writes is one group, and is verified as a whole', async () => {
  const value = 'v'.repeat(5_000_000) + '\0'.repeat(5_000_000);
  const { disk, part, groupEnds } = await writeGroups(['a', value, 'c']);
  expect(part.toString('latin1').match(/#G \d{7,}/g)).toEqual(['#G 10000033']);
  expect((await loadNode(new SimulatedDisk(disk.files))).call('STRLEN', 1)).toBe(value.length);
  const last = part.subarray(0, groupEnds[1]);
  expect(await classify(disk, flipBit(last, 9_000_000))).toBe(`corrupt at ${groupEnds[0]}`);
  expect(await classify(disk, zeroSector(last, 4_500_000))).toBe(`torn at ${groupEnds[0]}`);
  expect(await classify(disk, last.subarray(0, 6_000_000))).toBe(`torn at ${groupEnds[0]}`);
});

test('a torn tail is truncated, saved and reported, and the committed offset is restored', async () => {
  const { disk, node, part, groupEnds } = await writeGroups(['a', 'b', 'c']);
  const torn = new SimulatedDisk(disk.files.set(PART, part.subarray(0, -3)));
  const restarted = await loadNode(torn);
  expect(restarted.call('MGET', 0, 1, 2)).toEqual(['a', 'b', null]);
  expect(torn.files.get('appendonly.aof.torn')).toEqual(part.subarray(groupEnds[1], -3));
  expect(restarted.storage.repairs).toEqual([expect.stringMatching(/^Cut \d+ bytes of an incomplete write/)]);

  node.keyspace.log.committedOffset = 50;
  await node.storage.aof.annotate();
  const clustered = await loadNode(new SimulatedDisk(disk.files), ['--cluster-enabled', 'yes']);
  expect(clustered.keyspace.log.committedOffset).toBe(50);
});

describe('commands that another server appended', () => {
  test.each([
    ['after a complete group', (part: Buffer) => part, 'b'],
    ['after a group that lost its trailer', (part: Buffer) => part.subarray(0, part.lastIndexOf('#E ')), 'b'],
    ['after a header', (part: Buffer) => part.subarray(0, part.lastIndexOf('*3')), null],
  ])('load %s, and later writes follow in a new part', async (_, cut, lastValue) => {
    const { disk, node, part } = await writeGroups(['a', 'b']);
    const appended = new SimulatedDisk(
      disk.files.set(PART, Buffer.concat([cut(part), Buffer.from(SELECT + SET_FOREIGN)])),
    );
    const restarted = await loadNode(appended);
    expect(restarted.keyspace.history.canContinueFrom(node.keyspace.history.current.id, 0)).toBe(false);
    restarted.call('SET', 'later', 1);
    await restarted.waitUntilCommitted();
    const again = await loadNode(new SimulatedDisk(appended.files));
    expect(again.call('MGET', 0, 1, 'foreign', 'later')).toEqual(['a', lastValue, '1', '1']);

    const unframed = getFile(appended.files, PART);
    const flipped = new SimulatedDisk(appended.files.set(PART, flipBit(unframed, unframed.length - 3)));
    await expect(loadNode(flipped)).rejects.toThrow('the next part does not continue it');
  });

  test('are corrupt if a length covers later commands', async () => {
    const { disk, part } = await writeGroups(['a']);
    const commands = SET_FOREIGN.replace('$7', '$700') + SET_FOREIGN;
    expect(await classify(disk, Buffer.concat([part, Buffer.from(commands)]))).toBe(`corrupt at ${part.length}`);
  });
});

describe('an AOF of several parts, with a snapshot beside it', () => {
  /** Rewrites that find no space for their base leave one more part each. */
  async function writeParts(): Promise<{ files: Files; older: Files }> {
    const { disk, node } = await writeGroups(['a', 'x'.repeat(5000)], ['--rdbcompression', 'no']);
    let older = disk.files;
    for (const key of ['second', 'third']) {
      older = disk.files;
      disk.maxFileBytes = 3000;
      expect(await node.storage.rewrite()).toBe(false);
      disk.maxFileBytes = Number.POSITIVE_INFINITY;
      node.call('SET', key, 1);
      await node.waitUntilCommitted();
    }
    await node.storage.save();
    return { files: disk.files, older };
  }

  const edit = (files: Files, path: string, change: (bytes: Buffer) => Buffer) =>
    files.set(path, change(getFile(files, path)));
  const editLines = (files: Files, keep: (line: string) => boolean) =>
    edit(files, MANIFEST, (bytes) => Buffer.from(String(bytes).split('\n').filter(keep).join('\n')));

  const FAULTS: [string, (files: Files, older: Files, other: Files) => unknown, string][] = [
    ['a flipped bit', (files) => edit(files, PART, (bytes) => flipBit(bytes, 3000)), 'checksum of a group'],
    ['a missing part', (files) => files.delete(SECOND_PART), 'the file is missing'],
    ['an emptied last part', (files) => files.set(THIRD_PART, Buffer.alloc(0)), 'the part header is corrupt'],
    ['the part of another node', (files, _, other) => files.set(PART, getFile(other, PART)), 'the manifest lists'],
    [
      'a part without its last group',
      (files) => edit(files, PART, (bytes) => bytes.subarray(0, bytes.lastIndexOf('#G '))),
      'the next part does not continue it',
    ],
    ['a missing base', (files) => files.delete(BASE), 'the file is missing'],
    ['the base of another node', (files, _, other) => files.set(BASE, getFile(other, BASE)), 'its checksum differs'],
    [
      'a base whose checksum is zeroed',
      (files) => edit(files, BASE, (bytes) => Buffer.from(bytes).fill(0, bytes.length - 8)),
      'its checksum differs',
    ],
    ['a base with a corrupt header', (files) => edit(files, BASE, (bytes) => flipBit(bytes, 6)), 'its header'],
    ['a missing manifest', (files) => files.delete(MANIFEST), 'is missing'],
    [
      'a truncated manifest',
      (files) => editLines(files, (line) => !line.includes('.3.')),
      'does not match the checksum',
    ],
    [
      'a manifest without its checksum and a middle part',
      (files) => editLines(files, (line) => !/^#|\.2\./.test(line)),
      'the next part does not continue it',
    ],
    ['an older manifest', (files, older) => files.set(MANIFEST, getFile(older, MANIFEST)), 'it does not list'],
  ];

  test.each(FAULTS)('%s stops a single node, and is quarantined by a replica', async (_, injectFault, cause) => {
    const { files, older } = await writeParts();
    expect((await loadNode(new SimulatedDisk(files))).call('DBSIZE')).toBe(4);
    injectFault(files, older, (await writeGroups(['other'])).disk.files);
    const disk = new SimulatedDisk(files);
    await expect(loadNode(disk)).rejects.toThrow(new RegExp(`${cause}.*--repair-with-data-loss`));
    expect(disk.files).toEqual(files);

    const replica = await loadNode(disk, AS_REPLICA);
    expect([replica.call('DBSIZE'), replica.keyspace.log.head]).toEqual([0, 0]);
    expect(String(files.get(PART))).not.toContain(replica.keyspace.history.current.incarnation);
    expect(replica.storage.repairs).toEqual([expect.stringMatching(`${cause}.*quarantine-.*started empty`)]);
    const quarantine = (await disk.list('.')).find((name) => name.startsWith('quarantine-'));
    for (const [path, bytes] of files) expect(disk.files.get(`${quarantine}/${path}`), path).toEqual(bytes);
    expect((await loadNode(new SimulatedDisk(disk.files))).call('DBSIZE')).toBe(0);
  });

  test('a replica quarantines an AOF that is older than its own snapshot', async () => {
    const { files, older } = await writeParts();
    const replica = await loadNode(new SimulatedDisk(older.set('dump.rdb', getFile(files, 'dump.rdb'))), AS_REPLICA);
    expect(replica.storage.repairs).toEqual([expect.stringMatching(/but dump.rdb was saved at.*started empty/)]);
  });

  test('a replica quarantines a corrupt snapshot alone', async () => {
    const { files } = await writeParts();
    const disk = new SimulatedDisk(edit(files, 'dump.rdb', (bytes) => flipBit(bytes, 1000)));
    const replica = await loadNode(disk, AS_REPLICA);
    expect([replica.call('DBSIZE'), disk.files.has('dump.rdb')]).toEqual([4, false]);
  });

  test('a later format version is not treated as corruption', async () => {
    const { files } = await writeParts();
    const text = '#SLOTKEEP:3 new crc=';
    files.set(MANIFEST, Buffer.from(`${text}${crc32(text).toString(16).padStart(8, '0')}\n`));
    await expect(loadNode(new SimulatedDisk(files), AS_REPLICA)).rejects.toThrow('AOF format version 3');
  });
});

test('an unsupported command is not treated as corruption, and stops a replica too', async () => {
  const { disk, node, groupEnds } = await writeGroups(['a']);
  node.executor.runUnit(() => node.keyspace.unit.effects.add('JSON.SET').text('k'));
  await node.waitUntilCommitted();
  const offset = getFile(disk.files, PART).indexOf('*2', groupEnds[0]);
  const copy = new SimulatedDisk(disk.files);
  await expect(loadNode(copy, AS_REPLICA)).rejects.toThrow(`at offset ${offset}: "JSON.SET" failed`);
  expect(copy.files).toEqual(disk.files);
});
