/** Execution units: their boundaries, the offset that a reply requires, and deferral while a script has yielded. */
import { AssertionError } from 'node:assert';
import { expect, test } from 'vitest';
import { Client } from '../../../node/execution/client.ts';
import { Origin } from '../../../node/keyspace/execution-unit.ts';
import { Args } from '../../../node/protocol/args.ts';
import { openNode } from '../../support/in-process-node.ts';
import { startYieldedUnit } from '../../support/yielded-unit.ts';

/** Creates a node whose writes are logged, and do not count as committed. */
async function createLoggingNode() {
  const node = await openNode();
  const { commands, executor, keyspace, stats } = node;
  keyspace.log.addReader({ offset: 0, wake() {} });
  keyspace.lastWriteOffsets.isEnabled = true;
  const runCommand = (line: string): Client => {
    const client = new Client(keyspace, stats);
    client.call.args = Args.from(line.split(' '));
    executor.dispatch(client, commands.find(client.call.args));
    return client;
  };
  return { node, executor, keyspace, runCommand };
}

test('modifying a key outside a unit fails an assertion', async () => {
  const { keyspace, runCommand } = await createLoggingNode();
  const [db] = keyspace.databases;
  runCommand('SET k v');
  const entry = db.peek(Args.of('k'), 0) ?? expect.unreachable();

  expect(() => db.delete(entry)).toThrow(AssertionError);
  expect(() => keyspace.flush(db)).toThrow(AssertionError);
  expect(db.store.size).toBe(1);
});

test('a reply requires the offset of the writes that it depends on', async () => {
  const { keyspace, runCommand } = await createLoggingNode();
  expect(runCommand('GET k').requiredOffset).toBe(0);
  const writer = runCommand('SET k v');
  const { head } = keyspace.log;

  expect(head).toBeGreaterThan(0);
  expect(writer.requiredOffset).toBe(head);
  expect(['GET k', 'DBSIZE', 'PING'].map((line) => runCommand(line).requiredOffset)).toEqual([head, head, 0]);
});

test('a deferred task runs after its unit is logged and closed', async () => {
  const { executor, keyspace } = await createLoggingNode();
  const { log, unit } = keyspace;
  const observed: unknown[] = [];
  executor.runUnit(() => {
    unit.defer(() => observed.push(log.read(0).toString(), unit.isOpen, keyspace.isReplaying));
    unit.effects.add('FLUSHALL');
    observed.push(log.head, keyspace.isReplaying);
  }, Origin.Primary);

  expect(observed).toEqual([0, true, '*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n*1\r\n$8\r\nFLUSHALL\r\n', false, false]);
});

test('a nested unit restores the origin and the required offset of the enclosing unit', async () => {
  const { executor, keyspace } = await createLoggingNode();
  const { unit } = keyspace;
  const observed = executor.runUnit(() => {
    unit.requireOffset(7);
    const nestedOrigin = executor.runUnit(() => unit.origin);
    return [nestedOrigin, unit.origin, unit.isOpen, unit.takeRequiredOffset()];
  }, Origin.Client);

  expect(observed).toEqual([Origin.Background, Origin.Client, true, 7]);
});

test('while a unit has yielded, nothing is logged, and tasks run only after it is', async () => {
  const { node, executor, keyspace, runCommand } = await createLoggingNode();
  const finishUnit = startYieldedUnit(node);
  runCommand('SET k v');
  const observedHeads: number[] = [];
  executor.runOrDefer(() => observedHeads.push(keyspace.log.head));

  expect([keyspace.log.head, observedHeads]).toEqual([0, []]);
  expect(() => executor.runUnit(() => {})).toThrow(AssertionError);
  await finishUnit();
  expect(keyspace.log.head).toBeGreaterThan(0);
  expect(observedHeads).toEqual([keyspace.log.head]);
});

test('runBetweenUnits runs its task even if the next deferred task starts another yielded unit', async () => {
  const { node, executor } = await createLoggingNode();
  const finishFirstUnit = startYieldedUnit(node);
  const result = executor.runBetweenUnits(() => executor.runUnit(() => 'ran'));
  const secondUnit = executor.runBetweenUnits(() => startYieldedUnit(node));
  const bothFinished = finishFirstUnit();

  expect([await result, executor.isDeferring]).toEqual(['ran', true]);
  await (await secondUnit)();
  await bothFinished;
});

test('two nodes in one process have separate command statistics', async () => {
  const [first, second] = [await createLoggingNode(), await createLoggingNode()];
  first.runCommand('GET k');

  expect([first, second].map(({ node }) => node.commands.findByName('get')?.stats.calls)).toEqual([1, 0]);
});
