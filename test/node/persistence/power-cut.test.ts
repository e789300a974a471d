/** A power cut after every disk operation, while the node appends, rewrites, saves and receives a full sync. */
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createRandomId, createReplicationIds } from '../../../node/log/history.ts';
import { Applier } from '../../../node/persistence/applier.ts';
import { DetachedDatabases } from '../../../node/persistence/rdb/destinations.ts';
import { RdbLoader } from '../../../node/persistence/rdb/loader.ts';
import { APPENDFSYNC, APPENDONLY } from '../../../node/persistence/settings.ts';
import { systemRandom } from '../../../node/platform/system/platform.ts';
import { createSeededRandom } from '../../../scripts/chaos/random-source.ts';
import { SimulatedDisk } from '../../simulation/platform/disk.ts';
import { type InProcessNode, loadNode, openNode } from '../../support/in-process-node.ts';

const SYNCED_OFFSET = 77;

function createRandom(seed: number): () => number {
  const source = createSeededRandom(seed);
  return () => source.between(0, 9999) / 10_000;
}

/** Transaction n writes to two databases, so the data shows how many were applied, and whether each was atomic. */
function runTransaction(node: InProcessNode, n: number): void {
  for (const argv of [['MULTI'], ['INCR', 'count'], ['SELECT', 1], ['RPUSH', 'log', n], ['SELECT', 0], ['EXEC']]) {
    node.call(...argv);
  }
}

function readTransactionCount(node: InProcessNode): number {
  const count = Number(node.call('GET', 'count'));
  node.call('SELECT', 1);
  expect(node.call('LRANGE', 'log', 0, -1)).toEqual(Array.from({ length: count }, (_, i) => String(i + 1)));
  node.call('SELECT', 0);
  return count;
}

class Run {
  issued = 0;
  acknowledged = 0;
  readonly cuts: { disk: SimulatedDisk; issued: number; acknowledged: number }[] = [];
  readonly disk = new SimulatedDisk();
  readonly random: () => number;

  constructor(seed: number) {
    this.random = createRandom(seed);
    this.disk.onChange = () => {
      this.cuts.push({
        disk: this.disk.simulatePowerLoss(this.random),
        issued: this.issued,
        acknowledged: this.acknowledged,
      });
    };
  }

  async writeDuring(node: InProcessNode, job: Promise<unknown>): Promise<void> {
    let isDone = false;
    const ended = job.finally(() => (isDone = true));
    for (; !isDone; await setImmediate()) {
      if (this.random() < 0.7) continue;
      const n = ++this.issued;
      runTransaction(node, n);
      if (node.storage.isLogging) void node.waitUntilCommitted().then(() => (this.acknowledged = n));
    }
    expect(await ended).not.toBe(false);
    await node.waitUntilCommitted();
  }

  async syncFully(
    node: InProcessNode,
    replicationIds = createReplicationIds(systemRandom, createRandomId(systemRandom)),
  ): Promise<void> {
    const primary = await openNode();
    const count = this.issued + 3;
    for (let n = 1; n <= count; n++) runTransaction(primary, n);
    primary.call('SET', 'synced', 1);
    const file = await primary.save();
    const detached = new DetachedDatabases(node.keyspace);
    await new RdbLoader(node.keyspace, detached).write(file);
    const incoming = await node.storage.receiveSync();
    for (let offset = 0; offset < file.length; offset += 100) await incoming.write(file.subarray(offset, offset + 100));
    this.issued = count;
    await incoming.commit({ replicationIds, offset: SYNCED_OFFSET, dbIndex: 0 }, () => detached.swapIn());
    this.acknowledged = count;
  }

  async checkCuts(args: string[], checkMore = (_: InProcessNode) => {}): Promise<void> {
    expect(this.cuts.length).toBeGreaterThan(10);
    for (const [step, { disk, issued, acknowledged }] of this.cuts.entries()) {
      const node = await loadNode(disk, args);
      const count = readTransactionCount(node);
      expect(count, `step ${step}`).toBeGreaterThanOrEqual(acknowledged);
      expect(count, `step ${step}`).toBeLessThanOrEqual(issued);
      checkMore(node);
      if (step % 10 !== 0 || !node.storage.isLogging) continue;
      // The recovered node must accept more writes, and survive another power cut.
      runTransaction(node, count + 1);
      await node.waitUntilCommitted();
      expect(readTransactionCount(await loadNode(disk.simulatePowerLoss(this.random), args))).toBe(count + 1);
    }
  }
}

test.each([1, 2, 3])(
  'with an AOF nothing acknowledged is lost, seed %i',
  async (seed) => {
    const run = new Run(seed);
    const node = await loadNode(run.disk);
    const { storage, keyspace } = node;
    const before = keyspace.history.current;
    const after = createReplicationIds(systemRandom, createRandomId(systemRandom));
    await run.writeDuring(node, storage.rewrite());
    await run.writeDuring(node, storage.save());
    await run.writeDuring(node, Promise.all([storage.rewrite(), storage.save()]));
    await run.syncFully(node, after);
    await run.writeDuring(node, storage.rewrite());
    await storage.close(true);

    expect(run.acknowledged).toBeGreaterThan(15);
    await run.checkCuts([], (recovered) => {
      const { history, log } = recovered.keyspace;
      if (recovered.call('DBSIZE') === 0) return;
      const isSynced = recovered.call('EXISTS', 'synced') === 1;
      expect(history.current.incarnation).toBe((isSynced ? after : before).incarnation);
      expect(history.getResumeId(log.head)).toBe((isSynced ? after : before).id);
    });
  },
  180_000,
);

test.each([4, 5])('without an AOF the last complete snapshot is kept, seed %i', async (seed) => {
  const args = ['--appendonly', 'no'];
  const run = new Run(seed);
  const node = await loadNode(run.disk, args);
  for (let round = 0; round < 3; round++) {
    const { issued } = run;
    await run.writeDuring(node, node.storage.save());
    run.acknowledged = issued;
  }
  await run.syncFully(node);
  run.disk.onChange();
  await run.checkCuts(args);
});

test.each([6, 7])('an AOF that is turned on, or made stricter, keeps what follows, seed %i', async (seed) => {
  const run = new Run(seed);
  const node = await loadNode(run.disk, ['--appendonly', 'no', '--appendfsync', 'no']);
  node.config.get(APPENDONLY).set(true);
  await node.storage.applyAppendOnly();
  runTransaction(node, ++run.issued);
  node.config.get(APPENDFSYNC).set('always');
  await run.writeDuring(node, node.storage.rewrite());
  await run.checkCuts([]);
});

test('the incarnation is renewed exactly when acknowledged writes may be gone', async () => {
  const compareIncarnationAfter = async (args: string[], end: (node: InProcessNode) => Promise<unknown>) => {
    const disk = new SimulatedDisk();
    const node = await loadNode(disk, args);
    runTransaction(node, 1);
    await end(node);
    const again = await loadNode(disk.simulatePowerLoss(createRandom(1)), args);
    return again.keyspace.history.current.incarnation === node.keyspace.history.current.incarnation ? 'kept' : 'new';
  };
  const everysec = ['--appendfsync', 'everysec'];
  expect(await compareIncarnationAfter([], (node) => node.waitUntilCommitted())).toBe('kept');
  expect(await compareIncarnationAfter(everysec, (node) => node.waitUntilCommitted())).toBe('new');
  expect(await compareIncarnationAfter(everysec, (node) => node.storage.close(false))).toBe('kept');
  expect(await compareIncarnationAfter(['--appendonly', 'no'], (node) => node.storage.close(true))).toBe('new');
});

test('a primary restarts under a new replication id, with the old log in its backlog', async () => {
  const disk = new SimulatedDisk();
  const node = await loadNode(disk);
  node.call('SET', 'a', 1);
  await node.storage.save();
  node.call('DEL', 'a');
  await node.waitUntilCommitted();
  const { history, log } = (await loadNode(disk.simulatePowerLoss(createRandom(1)))).keyspace;

  const { id } = node.keyspace.history.current;
  expect(history.current).toMatchObject({ previousId: id, previousEndOffset: 70, isOwn: true });
  expect(history.current.id).not.toBe(id);
  expect(log.read(0).toString().replaceAll('\r\n', ' ')).toBe('*2 $6 SELECT $1 0 *3 $3 SET $1 a $1 1 *2 $3 DEL $1 a ');
});

test("a replica restarts with its primary's replication id, offset and selected database", async () => {
  const args = ['--replicaof', '127.0.0.1', '1'];
  const disk = new SimulatedDisk();
  const node = await loadNode(disk, args);
  const replicationIds = createReplicationIds(systemRandom, createRandomId(systemRandom));
  const incoming = await node.storage.receiveSync();
  await incoming.write(await (await openNode()).save());
  await incoming.commit({ replicationIds, offset: 1000, dbIndex: 3 }, () => {});
  const applier = new Applier(node, { onFailure: (error) => expect.fail(error.message) }, 3);
  const incr = '*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n';
  const stream = `${incr}*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n`;
  for (const job of [() => node.storage.rewrite(), () => node.storage.flush()]) {
    applier.add(Buffer.from(stream));
    while (applier.step());
    await job();
  }

  const again = await loadNode(disk.simulatePowerLoss(createRandom(1)), args);
  const { history, log, unit } = again.keyspace;
  expect([history.current, log.head, unit.effects.headDbIndex]).toEqual([replicationIds, 1000 + 2 * stream.length, 3]);
  expect(log.read(log.tail).toString()).toBe(stream);
  again.call('SELECT', 3);
  expect(again.call('GET', 'n')).toBe('2');
});
