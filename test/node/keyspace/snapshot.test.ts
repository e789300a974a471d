import * as fc from 'fast-check';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { CommandTable } from '../../../node/execution/command-table.ts';
import { Executor } from '../../../node/execution/executor.ts';
import { Config } from '../../../node/execution/settings/config.ts';
import { PROTO_MAX_BULK_LEN } from '../../../node/execution/shared-settings.ts';
import { Stats } from '../../../node/execution/stats.ts';
import type { Job } from '../../../node/keyspace/background.ts';
import { Compactor } from '../../../node/keyspace/compactor.ts';
import type { Entry } from '../../../node/keyspace/entry.ts';
import { DEL_EVENT } from '../../../node/keyspace/events.ts';
import { Evictor } from '../../../node/keyspace/evictor.ts';
import { Keyspace } from '../../../node/keyspace/keyspace.ts';
import { Snapshot, type SnapshotSink } from '../../../node/keyspace/snapshot.ts';
import { getAllocatedBytes } from '../../../node/memory/heap.ts';
import { systemPlatform } from '../../../node/platform/system/platform.ts';
import { Args } from '../../../node/protocol/args.ts';
import { stringType } from '../../../node/types/string/type.ts';

const LARGE_VALUE = 'L'.repeat(140_000);
const describeValue = (text: string) => `${text.length} ${text.slice(-12)}`;

/** Records each key as `db/key=value`. A large one takes three steps and is read in the last. */
class Recorder implements SnapshotSink {
  readonly lines: string[] = [];
  isFull = false;

  save(dbIndex: number, entry: Entry): void {
    this.lines.push(`${dbIndex}/${entry.getKeyText()}=${describeValue(entry.buf.getText(entry.start, entry.size))}`);
  }

  *saveLarge(dbIndex: number, entry: Entry): Job {
    yield;
    yield;
    this.save(dbIndex, entry);
  }

  async waitForDrain(): Promise<void> {}
}

const step = fc.tuple(
  fc.oneof(
    { weight: 60, arbitrary: fc.constantFrom('set', 'set', 'delete', 'drop', 'move', 'scan') },
    { weight: 3, arbitrary: fc.constant('setLarge') },
    fc.constantFrom('flush', 'swap'),
  ),
  fc.nat(1),
  fc.nat(150),
);

type Step = typeof step extends fc.Arbitrary<infer Value> ? Value : never;

/** A keyspace of two databases, with a Map as the model of each. */
class ModeledKeyspace {
  readonly keyspace: Keyspace;
  readonly executor: Executor;
  private maps = [new Map<string, string>(), new Map<string, string>()];
  private version = 0;

  constructor(hasSlots: boolean) {
    this.keyspace = new Keyspace(systemPlatform, 2, hasSlots);
    this.keyspace.types.register(stringType, new Config().get(PROTO_MAX_BULK_LEN));
    const evictor = new Evictor(this.keyspace, new Compactor(this.keyspace));
    this.executor = new Executor(new CommandTable(), this.keyspace, evictor, new Stats(), pino());
  }

  listExpectedLines(): string[] {
    return this.maps
      .flatMap((map, db) => [...map].map(([key, value]) => `${db}/${key}=${describeValue(value)}`))
      .sort();
  }

  apply(step: Step): void {
    this.executor.runUnit(() => this.runStep(step));
  }

  private runStep([action, dbIndex, index]: Step): void {
    const { keyspace, maps } = this;
    const [db, other] = [keyspace.databases[dbIndex], keyspace.databases[1 - dbIndex]];
    const key = `{${index % 7}}${index}`;
    const args = Args.of(key, `${action === 'setLarge' ? LARGE_VALUE : ''}v${this.version++}`);
    if (action === 'set' || action === 'setLarge') {
      db.signalModified(db.setString(args, 0, db.findForWrite(args, 0), 1, undefined), DEL_EVENT);
      maps[dbIndex].set(key, args.getText(1));
    } else if (action === 'flush') {
      keyspace.flush(db);
      maps[dbIndex].clear();
    } else if (action === 'swap') {
      keyspace.swap(db, other);
      maps.reverse();
    } else if (maps[dbIndex].has(key) && !(action === 'move' && maps[1 - dbIndex].has(key)) && action !== 'scan') {
      // An expiry or an eviction removes a key without looking it up for writing.
      const entry = (action === 'drop' ? db.peek(args, 0) : db.findForWrite(args, 0)) as Entry;
      if (action === 'move') {
        db.transfer(entry, DEL_EVENT, other, args, 0);
        maps[1 - dbIndex].set(key, maps[dbIndex].get(key) as string);
      } else db.delete(entry);
      maps[dbIndex].delete(key);
    }
  }

  /** Takes a snapshot while `steps` run, and returns what its sink received. */
  takeSnapshotDuring(steps: Step[], abortIndex = -1): string[] {
    const recorder = new Recorder();
    const snapshot = new Snapshot(this.keyspace, recorder, undefined);
    const job = snapshot.run();
    for (const [index, next] of steps.entries()) {
      if (index === abortIndex) snapshot.abort();
      if (next[0] === 'scan') job.next();
      this.apply(next);
    }
    Array.from(job);
    return recorder.lines.sort();
  }
}

test('a snapshot has each key once, with its value at the start, even after an aborted snapshot', async () => {
  const steps = fc.array(step, { minLength: 150, maxLength: 400 });
  await fc.assert(
    fc.property(fc.boolean(), steps, steps, steps, (hasSlots, before, first, second) => {
      const modeled = new ModeledKeyspace(hasSlots);
      for (const next of before) modeled.apply(next);
      for (const during of [first, second]) {
        const expected = modeled.listExpectedLines();
        expect(modeled.takeSnapshotDuring(during)).toEqual(expected);
        modeled.takeSnapshotDuring(before, 40);
      }
      const { keyspace } = modeled;
      modeled.executor.runUnit(() => {
        for (const db of keyspace.databases) keyspace.flush(db);
      });
      Array.from(keyspace.reclaimer.freePending());
      expect(getAllocatedBytes()).toBe(0);
    }),
    { seed: 10, numRuns: 60 },
  );
});

test('writers are postponed only for a large key, and for unsaved keys while the sink is full', () => {
  const modeled = new ModeledKeyspace(false);
  modeled.apply(['setLarge', 0, 0]);
  modeled.apply(['set', 0, 7]);
  const [db] = modeled.keyspace.databases;
  const canWrite = (key: string) => db.store.snapshotIterator?.canWrite(db.peek(Args.of(key), 0) as Entry) ?? true;
  const recorder = new Recorder();
  const job = new Snapshot(modeled.keyspace, recorder, undefined).run();

  expect([canWrite('{0}0'), canWrite('{0}7')]).toEqual([false, true]);
  recorder.isFull = true;
  modeled.apply(['set', 0, 14]);
  expect([canWrite('{0}7'), canWrite('{0}14')]).toEqual([false, true]);
  Array.from(job);
  expect([canWrite('{0}0'), canWrite('{0}7')]).toEqual([true, true]);
});

test('a snapshot of some slots omits the others, and an aborted snapshot does not block the next', async () => {
  const modeled = new ModeledKeyspace(true);
  for (const index of [0, 1, 7]) modeled.apply(['set', 0, index]);
  const slots = new Uint8Array(16384);
  slots[Args.of('0').getSlot(0)] = 1;
  const recorder = new Recorder();
  const { snapshots } = modeled.keyspace;

  const aborted = snapshots.take(() => recorder, { signal: AbortSignal.abort(new Error('aborted by the test')) });
  await snapshots.take(() => recorder, { slots });

  await expect(aborted).rejects.toThrow('aborted by the test');
  expect(recorder.lines.sort()).toEqual(['0/{0}0=2 v0', '0/{0}7=2 v2']);
});
