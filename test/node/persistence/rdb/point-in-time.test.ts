/** A snapshot contains the data as of its start, whatever is written while it is being saved. */
import { setImmediate } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { getAllocatedBytes } from '../../../../node/memory/heap.ts';
import { saveRdb } from '../../../../node/persistence/rdb/save.ts';
import { readDataset } from '../../../support/dataset.ts';
import { openNode } from '../../../support/in-process-node.ts';
import { LARGE_SAMPLES, SMALL_SAMPLES } from '../../../support/samples.ts';
import { ArgGenerator } from '../../../support/workloads/arg-generator.ts';
import { type CommandArgs, generateSteps, LOW_THRESHOLDS, loadWorkloads } from '../../../support/workloads/workload.ts';

const workloads = await loadWorkloads();
const START_MS = Date.now();

const LARGE_WRITES: CommandArgs[] = [
  ...['APPEND large:noise x', 'SETRANGE large:text 0 x', 'LPOP large:list 500', 'SPOP large:set 50', 'DEL large:set'],
  ...['HSET large:hash a b', 'ZPOPMAX large:zset 50', 'RENAME large:zset renamed', 'XTRIM large:stream MAXLEN 10'],
  ...['XACK large:stream group 7-1', 'BF.ADD large:bloom x', 'MOVE large:list 5', 'PEXPIRE large:noise 100000000'],
].map((line) => line.split(' '));

afterEach(() => vi.restoreAllMocks());

test.each([1, 2, 3, 4])('under the random writes of seed %i, with expiry and compaction', async (seed) => {
  let nowMs = START_MS;
  vi.spyOn(Date, 'now').mockImplementation(() => nowMs);
  const node = await openNode(seed % 2 ? LOW_THRESHOLDS : []);
  // Every time slice is one step long, so that writes can occur between any two steps.
  node.keyspace.background.sliceMs = 0;
  const usedBefore = getAllocatedBytes();
  const steps = generateSteps(workloads, seed, 6000);
  const runSteps = (count: number) => {
    for (const argv of steps.splice(0, count).flat()) node.send(...argv);
    node.send('SELECT', 0);
  };
  runSteps(2000);
  for (const argv of [...SMALL_SAMPLES, ...LARGE_SAMPLES]) node.call(...argv);
  node.call('BF.RESERVE', 'large:bloom', 0.01, 200_000);
  node.call('HPEXPIRE', 'large:hash', 40, 'FIELDS', 2, 'field 1', 'field 2');
  for (let i = 0; i < 100; i++) {
    node.call('HSETEX', `timed:${i}`, 'PX', 1 + i, 'FIELDS', 1, 'brief', i);
    if (i % 2) node.call('HSET', `timed:${i}`, 'lasting', i);
    node.call('SET', `brief:${i}`, i, 'PX', 1 + i);
  }
  const expected = await readDataset(node);

  const chunks: Buffer[] = [];
  let state = 'waiting';
  const begin = () => {
    state = 'saving';
    return {};
  };
  const saving = saveRdb(node, (chunk) => setImmediate().then(() => chunks.push(Buffer.from(chunk))), { begin });
  saving.finally(() => (state = 'done'));
  const draw = new ArgGenerator(seed, []);
  while (state === 'waiting') await setImmediate();
  node.compactor.requestCycle();
  while (state === 'saving') {
    nowMs += 2;
    node.executor.refreshTime();
    node.events.emit('tick');
    runSteps(10);
    if (draw.nextBoolean(0.03)) node.send(...draw.pick(LARGE_WRITES));
    await setImmediate();
  }
  expect(steps.length).toBeLessThan(3000);
  expect(node.keyspace.stats.expiredFields).toBeGreaterThan(5);

  node.keyspace.background.sliceMs = 1;
  await node.removeAllKeys();
  nowMs = START_MS;
  node.executor.refreshTime();
  node.load(Buffer.concat(chunks));
  expect(await readDataset(node)).toEqual(expected);
  await node.removeAllKeys();
  expect(getAllocatedBytes()).toBe(usedBefore);
});
