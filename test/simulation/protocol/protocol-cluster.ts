/**
 * A cluster of state machines without data, sockets or files, for gossip and failure detection at up to 1,000 nodes.
 * Time is in integer milliseconds, and the node timeout is 2 s. Messages may be lost, repeated and reordered.
 */
import assert from 'node:assert';
import type { Message } from '../../../node/cluster/protocol/messages.ts';
import { holdsData, isInSync, type ShardRecord } from '../../../node/cluster/protocol/topology/records.ts';
import { SLOT_COUNT } from '../../../node/protocol/slot.ts';
import { SeededRandom } from '../platform/random.ts';
import { Scheduler } from '../platform/scheduler.ts';
import { ProtocolNode, type ProtocolNodeContext } from './protocol-node.ts';

const POLL_INTERVAL_MS = 10;
const FORMATION_TIMEOUT_MS = 20_000;

export interface Conditions {
  readonly lossProbability: number;
  readonly duplicateProbability: number;
  readonly maxLatencyMs: number;
  readonly maxDiskLatencyMs: number;
}

export const RELIABLE: Conditions = {
  lossProbability: 0,
  duplicateProbability: 0,
  maxLatencyMs: 2,
  maxDiskLatencyMs: 5,
};
export const UNRELIABLE: Conditions = {
  lossProbability: 0.2,
  duplicateProbability: 0.1,
  maxLatencyMs: 300,
  maxDiskLatencyMs: 100,
};

/** Returns the integers from `first` to `last`. */
export function listRange(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
}

export class ProtocolCluster implements ProtocolNodeContext {
  readonly scheduler = new Scheduler();
  readonly nodesByHost = new Map<string, ProtocolNode>();
  readonly random: SeededRandom;
  readonly nodes: ProtocolNode[];
  conditions = RELIABLE;
  /** Decides for each direction, so a partition may be partial or one-way. */
  isPartitioned: (source: ProtocolNode, destination: ProtocolNode) => boolean = () => false;
  onSend: (sender: ProtocolNode, message: Message) => void = () => {};

  /** Starts `nodeCount` nodes that do not know each other. */
  constructor(seed: number, nodeCount: number) {
    this.random = new SeededRandom(seed);
    this.nodes = listRange(0, nodeCount - 1).map((index) => new ProtocolNode(this, index));
    for (const node of this.nodes) node.start();
  }

  get runningNodes(): ProtocolNode[] {
    return this.nodes.filter((node) => node.isRunning);
  }

  run(durationMs: number): void {
    this.scheduler.runSynchronouslyUntil(this.scheduler.nowMs + durationMs);
  }

  /** Returns true if `condition` became truthy within `timeoutMs`. */
  runUntil(condition: () => unknown, timeoutMs: number): boolean {
    for (let elapsedMs = 0; elapsedMs < timeoutMs && !condition(); elapsedMs += POLL_INTERVAL_MS)
      this.run(POLL_INTERVAL_MS);
    return Boolean(condition());
  }

  transmit(source: ProtocolNode, destination: ProtocolNode, onArrival: () => void): void {
    const { random, scheduler, conditions } = this;
    if (this.isPartitioned(source, destination) || random.nextBoolean(conditions.lossProbability)) return;
    const deliver = () => scheduler.scheduleAfter(1 + random.nextInteger(conditions.maxLatencyMs), onArrival);
    deliver();
    if (random.nextBoolean(conditions.duplicateProbability)) deliver();
  }

  drawDiskLatencyMs(): number {
    return 1 + this.random.nextInteger(this.conditions.maxDiskLatencyMs);
  }

  /** Returns true if all running nodes know every node, and have the same digest. */
  hasConverged(): boolean {
    const views = this.runningNodes.map((node) => node.stateMachine.view);
    return views.every((view) => view.nodes.size === this.nodes.length && view.digest === views[0].digest);
  }

  isHealthy(): boolean {
    return this.hasConverged() && this.listFailedIndexes(this.runningNodes[0]).length === 0;
  }

  /** Returns true if the primary of `shard` accepts writes, with each running member in sync. */
  isServing(shard: ShardRecord): boolean {
    const members = this.runningNodes
      .map(({ stateMachine }) => stateMachine)
      .filter(({ view }) => view.myself.shardId === shard.id);
    const areAllInSync =
      members.length === shard.inSync.length &&
      members.every((member) => isInSync(shard, member.myReplicaId) && !member.getStatus().isStartingUp);
    const primary = members.map((member) => member.getStatus().primary).find((status) => status?.term === shard.term);
    return areAllInSync && primary?.writeState === 'open' && primary.requiredReplicas.length < members.length;
  }

  /** Returns the indexes of the nodes that have the FAIL flag in the view of `observer`. */
  listFailedIndexes({ stateMachine }: ProtocolNode): number[] {
    return this.nodes.filter(({ id }) => stateMachine.view.nodes.get(id)?.failed).map(({ index }) => index);
  }

  listSuspectedIndexes({ stateMachine }: ProtocolNode): number[] {
    return this.nodes.filter(({ id }) => stateMachine.getPeerStatus(id)?.isSuspected).map(({ index }) => index);
  }
}

/** The first `shardCount` nodes share the slots from `firstSlot` on. The others replicate them in turn, and are in sync. */
export function formCluster(
  seed: number,
  nodeCount: number,
  { shardCount = Math.ceil(nodeCount / 2), firstSlot = 0 } = {},
): ProtocolCluster {
  const cluster = new ProtocolCluster(seed, nodeCount);
  const { nodes } = cluster;
  const primaries = nodes.slice(0, shardCount);
  const getShard = (node: ProtocolNode) => node.stateMachine.view.myShard;
  const getFirstSlot = (shardIndex: number) => Math.max(firstSlot, Math.floor((shardIndex * SLOT_COUNT) / shardCount));
  for (const node of primaries) {
    const slots = [{ first: getFirstSlot(node.index), last: getFirstSlot(node.index + 1) - 1, epoch: 0 }];
    node.applyInput((stateMachine) => stateMachine.changeShard(() => ({ slots })));
  }
  for (const node of nodes.slice(1)) node.meet(nodes[0]);
  const haveMet = () => cluster.hasConverged() && primaries.map(getShard).every(holdsData);
  assert(cluster.runUntil(haveMet, FORMATION_TIMEOUT_MS), `seed ${seed}: the nodes have not met`);

  for (const node of nodes.slice(shardCount)) {
    node.applyInput((stateMachine) => stateMachine.joinShard(getShard(primaries[node.index % shardCount]).id));
  }
  const isFormed = () => cluster.hasConverged() && primaries.every((node) => cluster.isServing(getShard(node)));
  assert(cluster.runUntil(isFormed, FORMATION_TIMEOUT_MS), `seed ${seed}: the replicas have not joined`);
  return cluster;
}
