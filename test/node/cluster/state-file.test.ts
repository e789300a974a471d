/** The cluster state file. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadState, StateFile } from '../../../node/cluster/state-file.ts';
import { systemDisk } from '../../../node/platform/system/disk.ts';
import { systemPlatform } from '../../../node/platform/system/platform.ts';
import { formCluster } from '../../simulation/protocol/protocol-cluster.ts';
import { createTestDir } from '../../support/index.ts';

const states = formCluster(1, 4).nodes.map(({ stateMachine }) => stateMachine.toStored());

test('a save that is requested during a write waits for the next write', async () => {
  const path = join(createTestDir(), 'nodes.conf');
  let state = states[0];
  const file = new StateFile(systemPlatform, path, () => state);
  file.save();
  await new Promise(setImmediate);
  state = states[1];
  await file.save();

  expect(await loadState(systemDisk, path)).toEqual(states[1]);
});

test.each<[string, (text: string) => string, string]>([
  ['empty', () => '', 'is corrupt (invalid JSON)'],
  ['truncated', (text) => text.slice(0, -20), 'is corrupt (invalid JSON)'],
  ['of another format', () => '{}', 'is corrupt (no format header)'],
  ['corrupt in a slot number', (text) => text.replace('16383', '16384'), 'is corrupt (records.'],
  [
    'missing its own record',
    (text) => text.replace(states[0].myId, '0'.repeat(40)),
    'this node and its shard are missing',
  ],
  [
    'of a later format',
    (text) => text.replace('"version":2', '"version":3'),
    'has format 3, and this Slotkeep reads 1 to 2',
  ],
  ['corrupt in one digit', (text) => text.replace('16383', '16382'), 'is corrupt (checksum mismatch)'],
  [
    'written by Redis',
    () => `${'a'.repeat(40)} :0@0 myself,master - 0 0 0 connected\n`,
    'was written by Redis or Valkey',
  ],
])('a file that is %s is rejected with a one-line error', async (_, corrupt, message) => {
  const path = join(createTestDir(), 'nodes.conf');
  await new StateFile(systemPlatform, path, () => states[0]).save();
  writeFileSync(path, corrupt(readFileSync(path, 'utf8')));

  const error = await loadState(systemDisk, path).catch(String);
  expect(error).toContain(message);
  expect(error).toContain(path);
  expect(error).not.toContain('\n');
});

test('a file with a second record of its own node, in an unknown shard, is rejected', async () => {
  const path = join(createTestDir(), 'nodes.conf');
  const [state] = states;
  const myself = state.records.find(({ id }) => id === state.myId);
  const records = [...state.records, { ...myself, version: myself.version + 1, shardId: '0'.repeat(40) }];
  await new StateFile(systemPlatform, path, () => ({ ...state, records })).save();

  await expect(loadState(systemDisk, path)).rejects.toThrow(`${path} is corrupt`);
});
