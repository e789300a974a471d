/** Streams under random commands are unchanged by compaction, copying and a replay of the log, and leak nothing. */
import { expect, test } from 'vitest';
import { Client } from '../../../../node/execution/client.ts';
import { getAllocatedBytes, startCompactingSlabs, stopCompacting } from '../../../../node/memory/heap.ts';
import { Args } from '../../../../node/protocol/args.ts';
import { ReplyParser } from '../../../../node/protocol/reply-parser.ts';
import { STREAM_NODE_MAX_ENTRIES } from '../../../../node/types/stream/settings.ts';
import { openNode } from '../../../support/in-process-node.ts';
import { suiteScope } from '../../../support/scope.ts';
import { listKeys } from '../../../support/workloads/arg-generator.ts';
import { workload } from '../../../support/workloads/families/stream.ts';
import { generateSteps } from '../../../support/workloads/workload.ts';

const KEYS = listKeys(['stream']);
const { config, keyspace, stats, executor } = await openNode([], { scope: suiteScope() });
const [run, replay] = [createRunner(0), createRunner(1)];

/** Returns a function that runs a command in database `dbIndex`, and returns its raw reply. */
function createRunner(dbIndex: number): (...args: (string | number)[]) => string {
  const client = new Client(keyspace, stats);
  client.db = keyspace.databases[dbIndex];
  return (...args) => {
    client.call.args = Args.from(args.map(String));
    client.reply.size = 0;
    executor.dispatch(client, executor.resolve(client.call.args));
    return client.reply.buf.getText(0, client.reply.size);
  };
}

/** Runs all steps of a compaction of one key, and calls `afterStep` after each. */
function compact(key: string, afterStep = () => {}): void {
  startCompactingSlabs();
  let cursor = 0;
  do {
    const entry = keyspace.databases[0].peek(Args.of(key), 0);
    cursor = entry?.memoryMethods?.compact(entry, cursor) ?? 0;
    afterStep();
  } while (cursor !== 0);
  stopCompacting();
}

function freeAll(): void {
  run('FLUSHALL');
  Array.from(keyspace.reclaimer.freePending());
}

/** The log does not contain when a consumer was last seen, and blocks depend on each node's settings. */
function removeVolatileFields(reply: string): string {
  return reply.replace(/(seen-time|active-time|radix-tree-\w+)\r\n:-?\d+/g, '');
}

test.each([1, 2, 3])('random commands of seed %i leave the same streams in a copy and in a replay', (seed) => {
  const { log } = keyspace;
  const bytesBefore = getAllocatedBytes();
  const reader = { offset: log.head, wake() {} };
  const parser = new ReplyParser();
  log.addReader(reader);

  for (const [step, [args]] of generateSteps(new Map([['stream', workload]]), seed, 3000).entries()) {
    config.get(STREAM_NODE_MAX_ENTRIES).set(3);
    run(...args);
    compact(KEYS[step % KEYS.length]);

    config.get(STREAM_NODE_MAX_ENTRIES).set(7);
    keyspace.unit.nowMs += 1000;
    if (log.head > reader.offset) parser.feed(Buffer.from(log.read(reader.offset)));
    for (let effect = parser.parseNext('latin1'); effect !== undefined; effect = parser.parseNext('latin1')) {
      const replayed = effect as string[];
      if (replayed[0] !== 'SELECT') expect(replay(...replayed)).not.toMatch(/(^|\r\n)-(ERR|NOGROUP|WRONGTYPE)/);
    }
    reader.offset = log.head;
  }
  log.removeReader(reader);
  for (const key of KEYS) {
    const described = run('XINFO', 'STREAM', key, 'FULL', 'COUNT', 0);
    expect(removeVolatileFields(replay('XINFO', 'STREAM', key, 'FULL', 'COUNT', 0))).toBe(
      removeVolatileFields(described),
    );
    run('COPY', key, 'copy');
    run('DEL', key);
    expect(run('XINFO', 'STREAM', 'copy', 'FULL', 'COUNT', 0)).toBe(described);
    run('DEL', 'copy');
  }
  freeAll();
  expect(getAllocatedBytes()).toBe(bytesBefore);
});

test('a large group is compacted while it changes, and freed in slices', () => {
  const bytesBefore = getAllocatedBytes();
  const count = 20_000;
  // Two streams grow alternately, so that deleting one fragments the memory of the other.
  for (const key of ['s', 'filler']) run('XGROUP', 'CREATE', key, 'g', 0, 'MKSTREAM');
  for (let i = 1; i <= count; i++) {
    for (const key of ['s', 'filler']) {
      run('XADD', key, i, 'n', i);
      run('XREADGROUP', 'GROUP', 'g', `c${i % 2000}`, 'STREAMS', key, '>');
    }
  }
  run('DEL', 'filler');
  Array.from(keyspace.reclaimer.freePending());

  let steps = 0;
  compact('s', () => run('XACK', 's', 'g', ++steps));
  expect(steps).toBeGreaterThan(50);
  expect(run('XRANGE', 's', 12_345, 12_345)).toBe('*1\r\n*2\r\n$7\r\n12345-0\r\n*2\r\n$1\r\nn\r\n$5\r\n12345\r\n');
  expect(run('XPENDING', 's', 'g', 12_345, '+', 1)).toBe('*1\r\n*4\r\n$7\r\n12345-0\r\n$4\r\nc345\r\n:0\r\n:1\r\n');
  expect(run('XGROUP', 'DELCONSUMER', 's', 'g', 'c1999')).toBe(':10\r\n');
  expect(run('XPENDING', 's', 'g').split('\r\n')[1]).toBe(`:${count - steps - 10}`);

  expect(run('XGROUP', 'DESTROY', 's', 'g')).toBe(':1\r\n');
  expect(Array.from(keyspace.reclaimer.freePending()).length).toBeGreaterThan(50);
  freeAll();
  expect(getAllocatedBytes()).toBe(bytesBefore);
});
