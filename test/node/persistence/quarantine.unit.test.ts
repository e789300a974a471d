/** What storage keeps for the cluster: state file versions, terms, repairs and quarantines. */
import { expect, test } from 'vitest';
import { SimulatedDisk } from '../../simulation/platform/disk.ts';
import { type InProcessNode, loadNode } from '../../support/in-process-node.ts';
import { waitUntil } from '../../support/index.ts';

const NODE_ID = 'ab'.repeat(20);
const PART_PATH = 'appendonlydir/appendonly.aof.1.incr.aof';

async function listQuarantines(disk: SimulatedDisk): Promise<string[]> {
  return (await disk.list('.')).filter((name) => name.includes('quarantine'));
}

function openQuarantine(disk: SimulatedDisk, name: string): Promise<InProcessNode> {
  const files = [...disk.files].filter(([path]) => path.startsWith(`${name}/`));
  return loadNode(new SimulatedDisk(files.map(([path, bytes]) => [path.slice(name.length + 1), bytes])));
}

test('a burst of state file versions is coalesced, and the last survives a rewrite with the terms', async () => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk);
  const term = { shardTag: '0123abcd', generation: 1, version: 7, offset: 0, isVerified: true };
  node.keyspace.history.recordTerm(term);
  for (let generation = 1; generation <= 100; generation++)
    node.storage.recordStateFileVersion({ nodeId: NODE_ID, generation });
  await waitUntil(() => disk.files.get(PART_PATH)?.includes(`${NODE_ID}.100 `));
  expect(String(disk.files.get(PART_PATH)).split(NODE_ID)).toHaveLength(3);

  await node.storage.rewrite();
  const restarted = await loadNode(new SimulatedDisk(disk.files));
  expect(restarted.storage.stateFileVersion).toEqual({ nodeId: NODE_ID, generation: 100 });
  expect(restarted.keyspace.history.current.terms).toEqual([term]);
});

test.each(['yes', 'no'])(
  'a quarantine contains the data as of its creation, with appendonly %s',
  async (appendonly) => {
    const disk = new SimulatedDisk();
    const node = await loadNode(disk, ['--appendonly', appendonly]);
    node.call('SET', 'k', 'before');
    await node.storage.quarantine('The primary is behind.', false);
    await node.storage.quarantine('The primary is behind.', false);
    node.call('SET', 'k', 'after');
    await node.storage.save();

    const [name, ...others] = await listQuarantines(disk);
    expect(others).toEqual([]);
    expect(String(disk.files.get(`${name}/reason.txt`))).toBe('The primary is behind.\n');
    expect((await openQuarantine(disk, name)).call('GET', 'k')).toBe('before');
    expect((await loadNode(new SimulatedDisk(disk.files))).call('GET', 'k')).toBe('after');
    expect(node.info.render(['persistence'])).not.toContain('storage_quarantine');
  },
);

test('a quarantine that needs an operator is reported across restarts, until it is removed', async () => {
  const disk = new SimulatedDisk();
  await (await loadNode(disk)).storage.quarantine('The primary is behind.', true);
  const node = await loadNode(disk);
  const [name] = await listQuarantines(disk);
  expect(node.info.getFields('persistence').storage_quarantine0).toContain(name);
  await disk.removeDirectory(name);
  await waitUntil(() => node.events.emit('second') && !('storage_quarantine0' in node.info.getFields('persistence')));
});

test('a quarantine on a full disk is rejected, and leaves no directory', async () => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk);
  disk.capacityBytes = disk.usedBytes;
  await expect(node.storage.quarantine('The primary is behind.', true)).rejects.toThrow('ENOSPC');
  expect(await listQuarantines(disk)).toEqual([]);
});

test('INFO has the latest repairs, each on one line', async () => {
  const node = await loadNode(new SimulatedDisk());
  for (let index = 0; index < 7; index++) node.storage.reportRepair(`Repair\r\n${index}.`);
  expect(node.info.render(['persistence']).match(/storage_repair.*/g)).toEqual(
    [0, 1, 2, 3, 4].map((index) => `storage_repair${index}:Repair ${index + 2}.`),
  );
});
