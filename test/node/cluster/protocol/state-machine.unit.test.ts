/** The public interface of the cluster state machine, on a single node. */
import { AssertionError } from 'node:assert';
import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { LocalData } from '../../../../node/cluster/protocol/local-node.ts';
import { claimSlots } from '../../../../node/cluster/protocol/shard-changes.ts';
import type { ShardStatus } from '../../../../node/cluster/protocol/shard-status.ts';
import { ClusterStateMachine } from '../../../../node/cluster/protocol/state-machine.ts';
import { ShardClock } from '../../../../node/keyspace/shard-clock.ts';

const PROCESS_ID = 'process';
const PEER_ID = 'ab'.repeat(20);
const STEP_COUNT = 10;
const NODE_DIRECTORY = join(import.meta.dirname, '../../../../node');

/** Creates a new node, which is the only voter of its shard, and runs it until it serves. */
function startNode() {
  let nowMs = 0;
  let seed = 1;
  const data = {
    incarnation: 'first',
    offset: 0,
    diskOffset: 0,
    committedOffset: 0,
    terms: [],
    replicas: [],
    clock: new ShardClock({ readWallMs: () => nowMs, readMonotonicMs: () => nowMs }),
    executor: { isDeferring: false },
  } as unknown as LocalData;
  const stateMachine = new ClusterStateMachine({
    stored: undefined,
    profile: { address: { host: '127.0.0.1', hostname: '', port: 1, busPort: 2 }, name: '', zone: '', release: '1' },
    settings: { nodeTimeoutMs: 2000, waitsForReplicas: true, mayFailOver: true, minReplicas: 0, maxClockSkewMs: 0 },
    data,
    processId: PROCESS_ID,
    random: () => (seed = (seed * 48_271) % 0x7fffffff) / 0x7fffffff,
    nowMs,
  });
  const { myId } = stateMachine.view;
  /** Stores the state and delivers the node's messages to itself after each step. Returns the last status. */
  const runSteps = (): ShardStatus => {
    for (let count = 0; count < STEP_COUNT; count++) {
      const { send } = stateMachine.step(++nowMs);
      stateMachine.onStored(stateMachine.toStored());
      for (const { to, message } of send) if (to === myId) stateMachine.receive(myId, PROCESS_ID, message, nowMs);
    }
    return stateMachine.step(nowMs).status;
  };
  return { stateMachine, runSteps, status: runSteps() };
}

test('a step returns a status that later inputs do not change', () => {
  const { stateMachine, runSteps, status } = startNode();
  const snapshot = structuredClone(status);
  expect(status).toMatchObject({ state: 'serving', problem: undefined, primary: { writeState: 'open' } });

  stateMachine.setSettings({
    nodeTimeoutMs: 2000,
    waitsForReplicas: true,
    mayFailOver: true,
    minReplicas: 1,
    maxClockSkewMs: 0,
  });
  stateMachine.changeShard(claimSlots([0]));

  expect(runSteps()).toMatchObject({
    problem: { code: 'too-few-copies' },
    commitFloor: 2,
    primary: { writeState: 'paused' },
  });
  expect(status).toEqual(snapshot);
});

test('a full state disk and a removal have their problem codes', () => {
  const { stateMachine, runSteps } = startNode();

  stateMachine.setStateDiskFull(true);
  expect(runSteps()).toMatchObject({ state: 'serving', problem: { code: 'state-disk-full' } });

  stateMachine.retireNode(stateMachine.view.myId, 'forgotten');
  expect(runSteps()).toMatchObject({ state: 'removed', problem: { code: 'node-removed' }, primary: undefined });
});

test('a rejected proposal is settled with its reason, and changes nothing', () => {
  const { stateMachine, runSteps } = startNode();
  const { myShard } = stateMachine.view;

  const proposal = stateMachine.changeShard(() => 'the reason');
  runSteps();

  expect(proposal).toMatchObject({ isSettled: true, rejectionReason: 'the reason' });
  expect(stateMachine.view.myShard).toBe(myShard);
});

test('a record that names another primary for the current term ends the primary role', () => {
  const { stateMachine, runSteps } = startNode();
  const { myShard } = stateMachine.view;
  const records = [{ ...myShard, version: myShard.version + 1, primary: PEER_ID }];

  stateMachine.receive(PEER_ID, 'peer process', { type: 'records', records, hasMore: false }, STEP_COUNT);

  expect(runSteps()).toMatchObject({ primary: undefined, followedPrimaryId: PEER_ID });
});

test('a clock that runs backwards fails an assertion', () => {
  expect(() => startNode().stateMachine.step(0)).toThrow(AssertionError);
});

test('no file outside the protocol imports its role or voting state', () => {
  const paths = globSync('**/*.ts', { cwd: NODE_DIRECTORY, exclude: ['cluster/protocol/**'] });
  const importsInternals = (path: string) =>
    /from '[^']*protocol\/(shard|voting)\//.test(readFileSync(join(NODE_DIRECTORY, path), 'utf8'));

  expect(paths).toContain(join('cluster', 'cluster-node.ts'));
  expect(paths.filter(importsInternals)).toEqual([]);
});
